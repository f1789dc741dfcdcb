"""The one path from rows to clips, for every format that lists audio."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tfx_audio.corpora.inventory import File
from tfx_audio.corpora.notes import Notes
from tfx_audio.corpora.options import EVENTS, MILLISECONDS, SAMPLES, CorpusOptions
from tfx_audio.corpora.references import Inputs, Reference, Reject
from tfx_audio.corpora.tables import cell_values, roles, times
from tfx_audio.corpora.tables.table import Row
from tfx_audio.decoding.probe import Header
from tfx_audio.records import events

_SAMPLE_ROWS = 200
_CHANNEL_NAMES = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}


class ClipReader:
    """Gives each column its role, checks that against the first rows' files, and reads the rows.

    Args:
        name: What lists the rows, for messages and as the clips' origin.
        assigned: The roles that are known already.
        is_open: Whether a column may also get a role by its name.
    """

    def __init__(
        self,
        name: str,
        assigned: Mapping[str, str],
        options: CorpusOptions,
        header: Callable[[File], Header | None],
        notes: Notes,
        *,
        is_open: bool = True,
    ) -> None:
        self._name, self._roles, self._is_open = name, dict(assigned), is_open
        self._options, self._header, self._notes = options, header, notes
        self._known: dict[str, None] = {}
        self._timing: times.Timing | None = None
        # Columns that are stored under their role's name alone, or not at all.
        self._replaced: set[str] = set()
        self._kept: set[str] = set()
        self._first_channel = 0

    def read(self, rows: Iterator[Row | Reject], split: str | None) -> Inputs:
        head = list(itertools.islice(rows, _SAMPLE_ROWS))
        self._learn([row for row in head if isinstance(row, Row)])
        for row in itertools.chain(head, rows):
            if isinstance(row, Reject):
                yield row
                continue
            # A JSON line may bring a key that the first lines lacked.
            if not row.cells.keys() <= self._known.keys():
                self._learn([row])
            yield self._reference(row, split)

    def _learn(self, sample: Sequence[Row]) -> None:
        options, chosen = self._options, self._options.columns or {}
        self._known |= dict.fromkeys(column for row in sample for column in row.cells)
        had_start = "start" in self._roles
        if self._is_open:
            free = [column for column in self._known if column not in self._roles.values()]
            found = roles.assign(free, {}, self._name)
            self._roles = {r: c for r, c in found.items() if r not in chosen} | self._roles
        free = [c for c in self._known if c not in self._roles.values()] * self._is_open
        if "label" not in self._roles | dict(chosen) and (
            label := roles.likely_label(free, has_separator=bool(options.label_separator))
        ):
            self._roles["label"] = label
            self._kept.add(label)
        if self._timing is None or ("start" in self._roles and not had_start):
            self._timing = times.settle(
                self._roles, free, sample, self._name, options, self._header, self._notes
            )
            if "channel" in free and "channel" not in chosen:
                self._learn_channel(sample)
        timed = self._timing.columns
        in_use = {r: c for r, c in self._roles.items() if r not in times.ROLES} | dict(timed)
        self._replaced = {
            column
            for role, column in in_use.items()
            if self._roles.get(role) == column and role not in ("duration", "channel")
        } - self._kept
        for column in self._known:
            held = [role for role, given in in_use.items() if given == column]
            self._notes.columns[column] = " and ".join(held) or "feature"

    def _learn_channel(self, sample: Sequence[Row]) -> None:
        """Uses a column named "channel" only if its values fit the files' channel counts."""
        headers = filter(None, (self._header(row.audio) for row in sample[:3]))
        channels = max((header.channels for header in headers), default=1)
        values = {_channel(row.cells.get("channel")) for row in sample}
        if channels == 1:
            return
        for first in (0, 1):
            counted = range(first, first + channels)
            if values <= {*counted} and len(values) > 1 and counted[-first] in values:
                self._roles["channel"], self._first_channel = "channel", first
                return
        message = (
            "Their channel column was not used; to pick each clip's channel by it, counting from "
            "0, give --columns channel=channel"
        )
        self._notes.add("unused-channel", message, self._name)

    def _reference(self, row: Row, split: str | None) -> Reference | Reject:
        """Columns with no role become features."""
        where, cells, audio = row
        assigned, timing = self._roles, self._timing or times.Timing()
        try:
            start, end = timing.span(cells)
            channel = self._channel_of(cells) if "channel" in assigned else None
        except ValueError as error:
            return Reject(audio.name, "segment", f"{where}: {error}")
        if start is None and end is not None and "start" in timing.columns:
            self._notes.add("no-start", "Read from 0, as they have an end but no start", where)
        are_events = self._options.annotations == EVENTS
        if are_events and end is None:
            end = start
        # Kaldi writes -1 for the end of the recording.
        start, end = start or 0.0, None if end == -1 else end
        if start < 0 or (end is not None and (end < start or (end == start and not are_events))):
            fix = "Fix its times" + ", or keep instants with --annotations events" * (end == start)
            return Reject(audio.name, "segment", f"{where} runs from {start:g} to {end} s. {fix}.")

        features = {name: cell for name, cell in cells.items() if name not in self._replaced}
        for role in (*cell_values.TEXT_FEATURES, "split"):
            if role in features:
                features["corpus_" + role] = features.pop(role)
            if role in assigned:
                features[role] = cells.get(assigned[role])
        split = cell_values.as_text(features.pop("split", None)).strip() or split
        if not (id_ := cell_values.as_text(cells.get(assigned.get("id", "")))):
            id_ = audio.name
            if start or end is not None:
                id_ += f"@{start:.10g}-{'' if end is None else f'{end:.10g}'}"
            if channel is not None:
                id_ += f":{channel}"
        if (unit := self._options.time_unit) == MILLISECONDS:
            features |= _event_times_in_seconds(features)
        in_samples = timing.in_samples if timing.columns else unit == SAMPLES
        span = start, end, channel, in_samples
        return Reference(id_, audio.name, audio.place, features, split, *span, self._name)

    def _channel_of(self, cells: Mapping[str, Any]) -> int | None:
        cell = cells.get(self._roles["channel"])
        if (number := _channel(cell)) is not None and number >= self._first_channel:
            return number - self._first_channel
        if text := cell_values.as_text(cell):
            raise ValueError(
                f"the channel {text!r} is not clear. Write a number from 0, or A or B."
            )
        return None


def _event_times_in_seconds(features: Mapping[str, Any]) -> dict[str, Any]:
    lists = (name for name in (events.STARTS, events.ENDS) if type(features.get(name)) is list)
    return {name: [cell_values.as_float(time) / 1000 for time in features[name]] for name in lists}


def _channel(cell: Any) -> int | None:
    text = cell_values.as_text(cell).strip().lower().removesuffix(".0")
    return int(text) if re.fullmatch("[0-9]{1,3}", text) else _CHANNEL_NAMES.get(text)
