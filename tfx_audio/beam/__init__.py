"""Ingest and reading as steps of your own Beam pipeline."""

from tfx_audio.beam.transforms import IngestAudio, ReadRecords

__all__ = ["IngestAudio", "ReadRecords"]
