"""Telephone audio with no header, which only its extension describes."""

from typing import IO, Any

from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding import headers

_LINEAR_RATES = {"": 8000, "8": 8000, "12": 12_000, "16": 16_000, "24": 24_000, "32": 32_000,
                 "44": 44_100, "48": 48_000, "96": 96_000, "192": 192_000}  # fmt: skip
# Asterisk's and SoX's extensions, with libsndfile's subtype and the sample rate.
FORMS = {
    **dict.fromkeys(["ulaw", "mulaw", "ul", "pcmu"], ("ULAW", 8000)),
    **dict.fromkeys(["alaw", "al", "pcma"], ("ALAW", 8000)),
    **{f"sln{ending}": ("PCM_16", rate) for ending, rate in _LINEAR_RATES.items()},
    "gsm": ("GSM610", 8000),
}
# Samples can start like an MP3 frame, but not like one of these.
_UNMISTAKABLE = ("wav", "au", "aiff", "flac", "ogg", "nistsphere")
_GSM_FRAME_BYTES = 33


def form_of(file: IO[bytes], name: str, container: str | None, size: int) -> dict[str, Any] | None:
    """Returns soundfile's arguments for a headerless file, or None for any other."""
    suffix = name.rpartition(".")[2].lower()
    if suffix not in FORMS or container in _UNMISTAKABLE:
        return None
    subtype, rate = FORMS[suffix]
    head = headers.read_at(file, 0, headers.HEAD_BYTES)
    is_gsm = subtype == "GSM610"
    if b"Microsoft Visual Studio" in head or (
        is_gsm and any(byte >> 4 != 13 for byte in head[::_GSM_FRAME_BYTES])
    ):
        raise DecodeError(f"it is not the telephone audio that .{suffix} means. Rename or move it.")
    if size % (_GSM_FRAME_BYTES if is_gsm else 2 if subtype == "PCM_16" else 1):
        raise DecodeError("it ends part-way through a frame. Copy it again.", "truncated")
    return raw_form(subtype, rate, 1)


def raw_form(subtype: str, rate: int, channels: int) -> dict[str, Any]:
    endian = "FILE" if subtype == "GSM610" else "LITTLE"
    return dict(format="RAW", subtype=subtype, samplerate=rate, channels=channels, endian=endian)  # noqa: C408
