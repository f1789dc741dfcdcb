"""Classifies a file by its name alone."""

import re

from tfx_audio.corpora import names
from tfx_audio.decoding import headerless, headers
from tfx_audio.storage import archives

AUDIO, TEXT, OTHER = "audio", "text", "other"
KALDI_FILES = frozenset(
    ["wav.scp", "text", "segments", "utt2spk", "utt2lang", "spk2gender", "reco2file_and_channel"]
)
# In the order that they are preferred, if one table is saved in several forms.
TABLE_SUFFIXES = ("csv", "tsv", "psv", "jsonl", "ndjson", "json", "xlsx", "xlsm", "parquet", "txt",
                  "list", "lst")  # fmt: skip

_MEDIA = headers.AUDIO_SUFFIXES | headers.CAPTURE_SUFFIXES | headerless.FORMS.keys()
_TEXT = frozenset([*TABLE_SUFFIXES, "lab", "cls", "rttm", "phn", "wrd"]) - {"parquet"}
_ANNOTATIONS = frozenset(["textgrid", "eaf", "xml", "srt", "vtt", "stm", "ctm", "trs", "cha",
                          "jams", "xls", "ods", "parquet"])  # fmt: skip
_NEVER_AUDIO = _ANNOTATIONS | {"md", "pdf", "png", "jpg", "jpeg", "html", "py", "npy"}
_PACKED = frozenset(["gz", "bz2", "xz", "zst", "7z", "rar"])
_UNREAD_AUDIO = frozenset(["raw", "pcm", "vox", "g722", "g729", "ape", "shn", "ac3", "dss", "ra"])
_PROSE = re.compile(
    r"readme|licen[cs]e|copying|citation|change|notice|authors|credits|checksum|md5"
)


def kind_of(name: str) -> str | None:
    """Returns a file's kind, or None if only its content can show that."""
    suffix = names.suffix(name)
    if suffix in _MEDIA:
        return AUDIO
    if suffix in _TEXT or names.base(name) in KALDI_FILES:
        return TEXT
    if suffix == "gz" and text_suffix(name) in _TEXT:
        return TEXT
    return OTHER if suffix in _NEVER_AUDIO else None


def text_suffix(name: str) -> str:
    """Returns the extension of a text file, which may be gzipped."""
    return names.suffix(names.without_gz(name))


def is_audio_name(cell: str) -> bool:
    return "." in cell and kind_of(cell.strip().strip('"')) == AUDIO


def is_prose(name: str) -> bool:
    return _PROSE.search(names.base(name).lower()) is not None


def warning_if_unused(name: str, *, of_annotations: bool) -> tuple[str, str] | None:
    """Returns a warning for a file that was not used and may have mattered."""
    suffix = names.suffix(name)
    if kind_of(name) == TEXT or suffix in _ANNOTATIONS:
        message = "Not read, though they may hold labels or transcripts; see --columns and --layout"
        return ("unread-text", message) if of_annotations and not is_prose(name) else None
    if suffix in _PACKED or archives.is_archive(name):
        return "unread-archive", "Not read, as they are packed in a way that we do not open"
    if suffix in _UNREAD_AUDIO:
        return "unread-audio", "Not read, as we do not decode their format; convert them to WAV"
    return None
