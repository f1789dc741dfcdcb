"""Finds in a journal the files that crash or hang a decoder."""

import contextlib
import glob
import json
import time
from typing import NamedTuple

from tfx_audio.common.errors import Error
from tfx_audio.ingestion import failures, journal, staging

POLL_SECONDS = 0.05
_MOST_EXCLUDED = 100


class Fault(NamedTuple):
    """`suspects` are the keys of the files that were being decoded."""

    suspects: list[str]
    reason: str
    cause: str

    def exclude(self, job: staging.Job, out: str) -> None:
        if not self.suspects or len(job.excluded) >= _MOST_EXCLUDED:
            raise Error(
                f"The workers writing {out} keep failing, whatever the file: {self.reason} "
                "Reinstall soundfile, soxr and av, then run the same command again."
            )
        job.excluded |= {key: [self.reason, self.cause] for key in self.suspects}


class Watch:
    """Call `poll` every `POLL_SECONDS`. `notes` are those that it last read."""

    def __init__(self, folder: str, out: str, timeout: float) -> None:
        self._folder, self._out, self._timeout = folder, out, timeout
        self._stalls: dict[tuple[int, int, int], float] = {}
        self.notes: list[journal.Note] = []

    def poll(self) -> Fault | None:
        """Raises the error that a worker has noted, if any has."""
        self.notes = list(journal.read_notes(self._folder))
        for note in self.notes:
            if note.failure:
                raise failures.from_json(json.loads(note.failure), self._out)
        busy = [note for note in self.notes if note.key]
        return self._crash(busy) or self._hang(busy)

    def _crash(self, busy: list[journal.Note]) -> Fault | None:
        for pid in {note.pid for note in busy}:
            if journal.read_crash(self._folder, pid):
                time.sleep(0.2)  # The report may still be being written.
                fault, thread = journal.read_crash(self._folder, pid) or ("", None)
                suspects = [
                    note.key
                    for note in journal.read_notes(self._folder)
                    if note.key and note.pid == pid and thread in (None, note.thread)
                ]
                reason = (
                    f"it crashed the decoder ({fault}). Convert it to WAV or FLAC, or remove it."
                )
                return Fault(suspects, reason, "crash")
        return None

    def _hang(self, busy: list[journal.Note]) -> Fault | None:
        # Polls are counted instead of time, so that a suspended machine is not a hang.
        stalls = self._stalls = {note[:3]: self._stalls.get(note[:3], 0) for note in busy}
        for beat, seconds in stalls.items():
            stalls[beat] += POLL_SECONDS * (not seconds or not _waits_for_disk(beat[0]))
        if not any(seconds > self._timeout for seconds in stalls.values()):
            return None
        reason = (
            f"the decoder gave nothing for {self._timeout:g} s. Convert it to WAV or FLAC, or "
            "raise decode_timeout (--decode-timeout)."
        )
        return Fault([n.key for n in busy if stalls[n[:3]] > self._timeout / 2], reason, "hang")


def _waits_for_disk(pid: int) -> bool:
    """Says whether Linux has a thread of the process waiting on a disk or a network mount."""
    for path in glob.glob(f"/proc/{pid}/task/*/stat"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if file.read().rpartition(b") ")[2].startswith(b"D"):
                return True
    return False
