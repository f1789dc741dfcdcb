"""Runs Beam, follows its progress, and excludes the files that crash or hang a decoder."""

import contextlib
import dataclasses
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

from tfx_audio.common import progress
from tfx_audio.common.checks import KIB
from tfx_audio.common.errors import Error
from tfx_audio.ingestion import beam_flags, beam_process, failures, journal, staging
from tfx_audio.ingestion.options import IngestOptions, worker_count
from tfx_audio.ingestion.plan import Plan
from tfx_audio.storage import files

_logger = logging.getLogger("tfx_audio")
_POLL_SECONDS = 0.05
_MOST_EXCLUDED = 100


class BeamProcess:
    """The process that runs Beam. It starts at once, and waits for its request."""

    def __init__(self, options: IngestOptions, inherited: Sequence[int], *, lean: bool) -> None:
        # A cluster's runner has things to say, such as where to watch the job.
        shown = not beam_flags.is_local(options.beam_args) or _logger.isEnabledFor(logging.DEBUG)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-m", beam_process.__name__, *[beam_process.LEAN] * lean],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=None if shown else self._log,
            env=os.environ | _environment(),
            pass_fds=inherited,
            start_new_session=True,
        )

    def send(self, request: dict[str, object]) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(files.json_line(request))
            self.process.stdin.flush()

    def last_log_line(self) -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 4 * KIB))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else "it said nothing"

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        for file in (self.process.stdin, self._log):
            with contextlib.suppress(BrokenPipeError):
                if file:
                    file.close()


def _environment() -> dict[str, str]:
    package_parent = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    paths = [os.environ.get("PYTHONPATH"), package_parent]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "OPENBLAS_NUM_THREADS": "1"}


class Supervisor:
    """Gets every bundle of a plan committed."""

    def __init__(self, out: str, options: IngestOptions, inherited: Sequence[int]) -> None:
        self._out, self._options, self._inherited = out, options, inherited
        self._workers = worker_count(options.workers)
        self._lean = beam_flags.is_local(options.beam_args) and not files.is_remote(out)
        self._beam = BeamProcess(options, inherited, lean=self._lean)

    def close(self) -> None:
        self._beam.close()

    def run(self, plan: Plan, folder: str) -> None:
        job = staging.Job(folder, self._options.to_json())
        if self._lean and plan.has_remote_files:
            self._lean = False
            self._beam.close()
        while pending := [
            number
            for number, fingerprint in enumerate(plan.bundles)
            if staging.read_marker(folder, number, fingerprint) is None
        ]:
            if self._beam.process.returncode is not None:
                self._beam = BeamProcess(self._options, self._inherited, lean=self._lean)
            with tempfile.TemporaryDirectory(prefix="tfx_audio-") as notes:
                job.journal = notes if beam_flags.is_local(self._options.beam_args) else None
                try:
                    self._send(plan, job, pending)
                    if self._watch(plan, job, pending):
                        return
                finally:
                    self._beam.close()

    def _send(self, plan: Plan, job: staging.Job, pending: list[int]) -> None:
        workers = min(self._workers, len(pending))
        clips = sum(plan.clips)
        # Decoders release the interpreter's lock, so threads do well on a few workers and long
        # files. Beyond that the Python between decodes rules, and processes repay their start.
        processes = clips > 10_000 and (workers > 4 or plan.source_bytes / clips < 100 * KIB)
        self._beam.send(
            {
                "beam_args": beam_flags.with_defaults(
                    self._options.beam_args, workers=workers, processes=processes
                ),
                "bundles": plan.stage(job.staging, pending),
                "job": dataclasses.asdict(job),
            }
        )

    def _watch(self, plan: Plan, job: staging.Job, pending: list[int]) -> bool:
        """Returns True when the pipeline has ended, and False if it must start again."""
        total = sum(plan.clips)
        before = total - sum(plan.clips[number] for number in pending)
        stalls: dict[tuple[int, int, int], float] = {}
        while True:
            status = self._wait(_POLL_SECONDS if job.journal else 2)
            if job.journal is None:
                done = len(files.children(staging.markers_folder(job.staging)))
                progress.report("Decoding", done, len(plan.bundles))
            else:
                notes = list(journal.read_notes(job.journal))
                progress.report("Decoding", before + sum(note.clips for note in notes), total)
                # Polls are counted instead of time, so that a suspended machine is not a hang.
                stalls = {n[:3]: stalls.get(n[:3], 0) + _POLL_SECONDS for n in notes if n.key}
                if self._needs_restart(job, notes, stalls):
                    return False
            if status == 0:
                return True
            if status is not None:
                raise self._failed(status)

    def _wait(self, seconds: float) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._beam.process.wait(seconds)
        return self._beam.process.returncode

    def _needs_restart(
        self, job: staging.Job, notes: list[journal.Note], stalls: dict[tuple[int, int, int], float]
    ) -> bool:
        assert job.journal is not None
        for note in notes:
            if note.failure:
                raise failures.from_json(json.loads(note.failure), self._out)
        busy = [note for note in notes if note.key]
        for pid in {note.pid for note in busy}:
            if journal.read_crash(job.journal, pid):
                time.sleep(0.2)  # The report may still be being written.
                fault, thread = journal.read_crash(job.journal, pid) or ("", None)
                suspects = [
                    note
                    for note in journal.read_notes(job.journal)
                    if note.key and note.pid == pid and thread in (None, note.thread)
                ]
                reason = (
                    f"it crashed the decoder ({fault}). Convert it to WAV or FLAC, or remove it."
                )
                return self._exclude(job, suspects, reason, "crash")
            if pid != self._beam.process.pid and not _is_alive(pid):
                raise self._failed(-signal.SIGKILL)
        timeout = self._options.decode_timeout
        if any(seconds > timeout for seconds in stalls.values()):
            suspects = [note for note in busy if stalls[note[:3]] > timeout / 2]
            reason = (
                f"the decoder gave nothing for {timeout:g} s. Convert it to WAV or FLAC, or raise "
                "decode_timeout (--decode-timeout)."
            )
            return self._exclude(job, suspects, reason, "hang")
        return False

    def _exclude(
        self, job: staging.Job, suspects: list[journal.Note], reason: str, cause: str
    ) -> bool:
        if len(suspects) > 1 and self._workers > 1:
            # One decoder that holds the interpreter's lock stalls all the threads, so try them
            # one at a time.
            self._workers = 1
        elif suspects and len(job.excluded) < _MOST_EXCLUDED:
            job.excluded |= {note.key: [reason, cause] for note in suspects}
        else:
            raise Error(
                f"The workers writing {self._out} keep failing, whatever the file: {reason} "
                "Reinstall soundfile, soxr and av, then run the same command again."
            )
        return True

    def _failed(self, status: int) -> Error:
        if status == -signal.SIGKILL:
            return Error(
                f"A worker writing {self._out} was killed, perhaps for lack of memory. Run the "
                "same command again, with fewer workers if need be: it keeps what is finished."
            )
        return Error(
            f"Beam failed while writing {self._out}: {self._beam.last_log_line()}. Check the Beam "
            "arguments, then run the same command again: it keeps what is finished."
        )


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
