"""Runs Beam, follows its progress, and excludes the files that crash or hang a decoder."""

import contextlib
import glob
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
from tfx_audio.storage.locks import Lock

_logger = logging.getLogger("tfx_audio")
_POLL_SECONDS = 0.05
_MOST_EXCLUDED = 100
_START = f"import sys; sys.path[0] = sys.argv[1]; import {beam_process.__name__} as m; m.main()"
_PATH_VARIABLES = ("PYTHONPATH", "TMPDIR", "GOOGLE_APPLICATION_CREDENTIALS", "AWS_CONFIG_FILE",
                   "AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE", "SSL_CERT_FILE")  # fmt: skip


class BeamProcess:
    """The process that runs Beam. It starts at once, and waits for its request."""

    def __init__(self, options: IngestOptions, inherited: Sequence[int]) -> None:
        is_local = beam_flags.is_local(options.beam_args)
        # A cluster's runner has things to say, such as where to watch the job.
        shown = not is_local or _logger.isEnabledFor(logging.DEBUG)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # Python imports from the working folder first, and Beam starts more Pythons there. So they
        # get a folder that holds this package alone. A cluster's flags may name relative paths.
        self._home = tempfile.TemporaryDirectory(prefix="tfx_audio-")
        package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        os.symlink(package, os.path.join(self._home.name, "tfx_audio"))
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START, self._home.name, *[beam_process.LEAN] * is_local],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=None if shown else self._log,
            cwd=self._home.name if is_local else None,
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
        self._home.cleanup()


def _environment() -> dict[str, str]:
    """Returns the variables to change, with relative paths made absolute."""
    paths = {name: os.environ.get(name, "").split(os.pathsep) for name in _PATH_VARIABLES}
    return {"OPENBLAS_NUM_THREADS": "1"} | {
        name: os.pathsep.join(files.absolute(path) for path in listed if path)
        for name, listed in paths.items()
        if any(listed)
    }


class Supervisor:
    """Gets every bundle of a plan committed."""

    def __init__(self, out: str, options: IngestOptions, lock: Lock) -> None:
        self._out, self._options, self._lock = out, options, lock
        self._workers = worker_count(options.workers)
        self._beam = BeamProcess(options, lock.descriptors)

    def close(self) -> None:
        self._beam.close()

    def run(self, plan: Plan, job: staging.Job) -> None:
        while pending := [
            number
            for number, fingerprint in enumerate(plan.bundles)
            if staging.read_marker(job.storage, job.staging, number, fingerprint) is None
        ]:
            if self._beam.process.returncode is not None:
                self._beam = BeamProcess(self._options, self._lock.descriptors)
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
                "bundles": plan.stage(job.storage, job.staging, pending),
                "job": job,
            }
        )

    def _watch(self, plan: Plan, job: staging.Job, pending: list[int]) -> bool:
        """Returns True when the pipeline has ended, and False if it must start again."""
        total = sum(plan.clips)
        before = total - sum(plan.clips[number] for number in pending)
        stalls: dict[tuple[int, int, int], float] = {}
        while True:
            status = self._wait(_POLL_SECONDS if job.journal else 2)
            self._lock.check()
            if job.journal is None:
                done = len(job.storage.children(staging.markers_folder(job.staging)))
                progress.report("Decoding", done, len(plan.bundles))
            else:
                notes = list(journal.read_notes(job.journal))
                progress.report("Decoding", before + sum(note.clips for note in notes), total)
                # Polls are counted instead of time, so that a suspended machine is not a hang.
                stalls = {n[:3]: stalls.get(n[:3], 0) for n in notes if n.key}
                for beat, seconds in stalls.items():
                    stalls[beat] += _POLL_SECONDS * (not seconds or not _waits_for_disk(beat[0]))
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


def _waits_for_disk(pid: int) -> bool:
    """Says whether Linux has a thread of the process waiting on a disk or a network mount."""
    for path in glob.glob(f"/proc/{pid}/task/*/stat"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if file.read().rpartition(b") ")[2].startswith(b"D"):
                return True
    return False
