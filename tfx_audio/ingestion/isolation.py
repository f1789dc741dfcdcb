"""Decodes in a child process, so that a worker which no launcher watches survives any file."""

import contextlib
import dataclasses
import os
import tempfile

import msgspec

from tfx_audio.ingestion import child, failures, staging
from tfx_audio.ingestion.watch import POLL_SECONDS, Watch
from tfx_audio.ingestion.worker import write_bundle

_DONE = "done"


class IsolatedWriter(contextlib.ExitStack):
    """Writes bundles one after another. The child is replaced after a crash or a hang."""

    def __init__(self, job: staging.Job) -> None:
        super().__init__()
        self._job = dataclasses.replace(job, is_isolated=True)
        self._out = job.staging.rpartition("/")[0]
        self._child: child.Child | None = None

    def write(self, bundle: tuple[int, str]) -> int:
        self._job.excluded = {}
        try:
            while not self._attempt(bundle):
                self.close()
        except BaseException:
            self.close()
            raise
        return bundle[0]

    def close(self) -> None:
        self._child = None
        super().close()

    def _attempt(self, bundle: tuple[int, str]) -> bool:
        job = self._job
        if self._child is None:
            job.journal = self.enter_context(tempfile.TemporaryDirectory(prefix="tfx_audio-"))
            self._child = self.enter_context(contextlib.closing(child.Child(__name__)))
        assert job.journal
        self._child.send({"bundle": bundle, "job": job})
        watch = Watch(job.journal, self._out, job.options["decode_timeout"])
        while not os.path.exists(done := os.path.join(job.journal, _DONE)):
            status = self._child.wait(POLL_SECONDS)
            if fault := watch.poll():
                fault.exclude(job, self._out)
                return False
            if status is not None:
                raise failures.ended(status, self._child.last_log_line(), self._out)
        os.remove(done)
        return True


def main() -> None:
    for request in child.requests():
        job = msgspec.convert(request["job"], staging.Job)
        write_bundle(tuple(request["bundle"]), job)
        assert job.journal
        open(os.path.join(job.journal, _DONE), "x").close()
