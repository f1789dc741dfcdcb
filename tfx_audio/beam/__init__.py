"""Ingest and reading as steps of your own Beam pipeline."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfx_audio.beam.transforms import IngestAudio, ReadRecords

__all__ = ["IngestAudio", "ReadRecords"]


def __getattr__(name: str) -> Any:
    # On first use, since ingest's launcher is quick only while it does without Beam.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.transforms"), name)
