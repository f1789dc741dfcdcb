"""The options that say how to read a corpus."""

import dataclasses
from collections.abc import Mapping

from tfx_audio.storage import files

LAYOUTS = ("auto", "folders", "manifest", "librispeech", "common-voice", "ljspeech", "esc50",
           "kaldi", "parquet")  # fmt: skip
ROLES = ("audio", "id", "label", "text", "speaker", "split", "start", "end", "duration")


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorpusOptions:
    name_pattern: str | None = None
    layout: str = "auto"
    columns: Mapping[str, str] | None = None
    audio_root: files.Path | None = None
