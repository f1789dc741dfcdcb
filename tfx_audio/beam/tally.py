"""Accounts for every clip of a bundle, as its marker will."""

import collections
from collections.abc import Mapping
from typing import IO, Any

from tfx_audio.beam import staging
from tfx_audio.beam.clips import Outcome
from tfx_audio.common import files
from tfx_audio.common.options import IngestOptions
from tfx_audio.corpora.references import Notes, Reject
from tfx_audio.decoding.recording import Recording
from tfx_audio.records import layout
from tfx_audio.records.shards import ShardWriter


class Tally:
    def __init__(self, options: IngestOptions, rejects: IO[bytes]) -> None:
        self._options, self._rejects = options, rejects
        self._forms: dict[str, dict[str, Any]] = {}
        self._labels = collections.defaultdict[str, layout.Labels](layout.Labels)
        self._rejected = collections.Counter[str]()
        self._changed = collections.Counter[str]()
        self._accepted = 0
        self._notes = Notes()

    def reject(self, reject: Reject) -> None:
        if self._options.strict:
            raise staging.strict_error(reject)
        self._rejected[reject.cause] += 1
        self._rejects.write(files.json_line(reject._asdict()))

    def add(self, recording: Recording, outcome: Outcome, clips: int) -> None:
        for reject in outcome.rejects:
            self.reject(reject)
        self._accepted += clips - len(outcome.rejects)
        for split, label in outcome.labels:
            self._labels[split].add(label)
        for note in outcome.notes:
            self._notes.add(*note)
        for split, frames in outcome.longest.items():
            form = self._forms.setdefault(split, {"longest": 0, "rates": [], "channels": []})
            form["longest"] = max(form["longest"], frames)
            form["rates"] = sorted({outcome.rate, *form["rates"]})
            form["channels"] = sorted({outcome.channels, *form["channels"]})
        if outcome.longest:
            self._changed["resampled"] += outcome.rate != recording.rate
            self._changed["mixed"] += self._options.channels == "mono" and recording.channels > 1
            self._changed["clipped"] += outcome.clipped

    def finish(self, writers: Mapping[str, ShardWriter]) -> dict[str, Any]:
        """Finishes the writers of the splits that kept records, and returns the marker."""
        return {
            "parts": {
                split: writers[split].finish() | form | {"labels": self._labels[split].to_json()}
                for split, form in self._forms.items()
            },
            "accepted": self._accepted,
            "rejected": self._rejected,
            "changed": self._changed,
            "notes": self._notes.to_json(),
        }
