"""Ingest's steps in a Beam pipeline."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from tfx_audio.ingestion import staging
from tfx_audio.ingestion.beam_flags import WRITE_STEP
from tfx_audio.ingestion.isolation import IsolatedWriter
from tfx_audio.ingestion.worker import write_bundle


def write_bundles(begin: Any, bundles: list[Any], job: staging.Job, *, isolated: bool) -> Any:
    """Adds the steps that write each (number, fingerprint), and returns the numbers written."""
    write = beam.ParDo(_WriteIsolated(job)) if isolated else beam.Map(write_bundle, job)
    return begin | "ListBundles" >> beam.Create(list(map(tuple, bundles))) | WRITE_STEP >> write


class _WriteIsolated(beam.DoFn):
    def __init__(self, job: staging.Job) -> None:
        super().__init__()
        self._job = job

    def start_bundle(self) -> None:
        self._writer = IsolatedWriter(self._job)

    def process(self, bundle: tuple[int, str]) -> Iterator[int]:
        yield self._writer.write(bundle)

    def finish_bundle(self) -> None:
        self._writer.close()
