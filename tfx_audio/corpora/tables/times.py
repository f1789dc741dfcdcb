"""Decides what a table's times mean, by comparing them with the lengths of its files."""

import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora.inventory import File
from tfx_audio.corpora.notes import Notes
from tfx_audio.corpora.options import MILLISECONDS, SAMPLES, SECONDS, TIME_UNITS, CorpusOptions
from tfx_audio.corpora.tables import cell_values, roles
from tfx_audio.corpora.tables.table import Row
from tfx_audio.decoding.probe import Header
from tfx_audio.records import events

ROLES = ("start", "end", "duration")
# Segment times are often rounded up, or taken from another copy of the recording.
OVERSHOOT_SECONDS = 0.5

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:[.,]\d*)?)")
_UNIT = "|".join(TIME_UNITS)
_COLUMN = re.compile(
    rf"(?:segment|seg|event|clip|utterance|utt|region|time|t|(?P<before>{_UNIT}))?"
    r"(?:(?P<start>start|begin|onset|from)|(?P<end>end|stop|to)|(?P<offset>offset)"
    rf"|(?P<duration>duration|dur))(?:time|offset|pos|index|idx)?(?:in)?(?P<after>{_UNIT})?"
)
_FILES_COMPARED = 20
_SHORTEST_CLIP_SECONDS = 0.01


@dataclasses.dataclass(frozen=True)
class Timing:
    """The column and the unit of each time that a table gives."""

    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    units: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def in_samples(self) -> bool:
        return self.units.get("start", self.units.get("end")) == SAMPLES

    def span(self, cells: Mapping[str, Any]) -> tuple[float | None, float | None]:
        """Returns a row's start and end, in seconds or samples. Raises ValueError if unclear."""
        if not self.columns:
            return None, None
        start, end = self._time(cells, "start"), self._time(cells, "end")
        # A JSON row may leave out a start of 0, but an empty cell is probably a mistake.
        if start is None and end is not None and self.columns.get("start") in cells:
            raise ValueError("it has an end but no start. Write its start, even if that is 0.")
        if end is None and (self.units.get("duration") == SAMPLES) == self.in_samples:
            # With no end column, as in NeMo's manifests, a missing offset means 0.
            is_timed = start is not None or "end" not in self.columns
            if is_timed and (duration := self._time(cells, "duration")):
                return start or 0.0, (start or 0.0) + duration
        return start, end

    def _time(self, cells: Mapping[str, Any], role: str) -> float | None:
        if role not in self.columns:
            return None
        cell, unit = cells.get(self.columns[role]), self.units[role]
        number = cell_values.as_number(cell)
        if number is None and (text := cell_values.as_text(cell).strip()):
            if unit != SAMPLES and (clock := _CLOCK.fullmatch(text)):
                minutes = 60 * int(clock[1] or 0) + int(clock[2])
                return 60 * minutes + float(clock[3].replace(",", "."))
            is_clear = not cell_values.AMBIGUOUS_NUMBER.fullmatch(text)
            number = cell_values.cell(text, decimal_comma=is_clear)[1]
            if number is None:
                number = float(text) if re.fullmatch(r"\d{1,12}(\.\d*)?", text) else math.inf
        if number is None or math.isnan(number):
            return None
        if not abs(number) < (1e9 if unit == SECONDS else 1e12):
            raise ValueError(
                f"the time {cell_values.as_text(cell)!r} is not clear. Write {unit} with a point, "
                "as in 1.5."
            )
        # Kaldi writes -1 for the end of the recording.
        return number / 1000 if unit == MILLISECONDS and number != -1 else float(number)


class _Stretch(NamedTuple):
    """A row's times in seconds, and the length of its file."""

    start: float
    end: float | None
    length: float

    @property
    def fits(self) -> bool:
        return self.start < self.length and (self.end or 0) <= self.length + OVERSHOOT_SECONDS

    @property
    def is_the_whole_file(self) -> bool:
        """Says whether the file is as long as the stretch, which cannot then be inside it."""
        misfit = abs((self.end or math.inf) - self.start - self.length)
        return misfit < min(self.start / 2, 0.05 + 0.02 * self.length)


def settle(
    assigned: Mapping[str, str],
    free: Sequence[str],
    sample: Sequence[Row],
    name: str,
    options: CorpusOptions,
    header: Callable[[File], Header | None],
    notes: Notes,
) -> Timing:
    """Returns how to read a table's times. `free` are the columns that have no role."""
    chosen = options.columns or {}
    columns = {role: assigned[role] for role in ROLES if role in assigned}
    guessed = {r: c for r, c in likely(free, columns).items() if r not in chosen}
    if not {"start", "end"} & (columns | guessed | dict(chosen)).keys():
        guessed = _shown_by_values(free, sample, header)
        if guessed:
            message = (
                f"{' and '.join(guessed.values())} were taken for times, as they divide one "
                "recording among several rows; to undo that, give --columns start=,end="
            )
            notes.add("guessed-times", message, name)
    columns |= guessed
    if not ({"start", "end"} & columns.keys() or chosen.get("duration")):
        if options.time_unit and events.STARTS not in free:
            message = "They have no times for --time-unit; see --columns start=COLUMN,end=COLUMN"
            notes.add("no-times", message, name)
        return Timing()
    named = {role: _unit_in_name(column) for role, column in columns.items()}

    def timing(unit: str) -> Timing:
        units = {role: named[role] or unit for role in columns}
        # Toolkits that count samples still give the duration in seconds.
        if unit == SAMPLES and "duration" in units and len(units) == 3:
            units["duration"] = named["duration"] or SECONDS
        return Timing(columns, units)

    stated = timing(options.time_unit or SECONDS)
    rows = [row for row in sample if _span(stated, row) != (None, None)]
    if guessed and not rows:
        return Timing()
    # Only a row that starts late can show that its file was cut already.
    rows.sort(key=lambda row: not _span(stated, row)[0])
    rows = sorted(rows[:_FILES_COMPARED], key=lambda row: row.audio.place.offset)
    headers = [(row, found) for row in rows if (found := header(row.audio))]
    shown = " and ".join(columns[role] for role in ("start", "end") if role in columns)

    def stretches(reading: Timing) -> list[_Stretch]:
        return [_stretch(reading, row, found) for row, found in headers]

    is_open = not options.time_unit and not (named.get("start") or named.get("end"))
    others = [unit for unit in (SAMPLES, MILLISECONDS) if is_open]
    fits = 2 * sum(stretch.fits for stretch in stretches(stated)) >= len(headers)
    for reading in [stated, *map(timing, others * (not fits))]:
        late = [stretch for stretch in stretches(reading) if stretch.start > 0]
        is_cut = 2 * sum(stretch.is_the_whole_file for stretch in late) > len(late)
        if is_cut and not chosen.get("start"):
            message = (
                f"Their files are already cut to {shown}, so those are kept as features; to cut "
                "again, give --columns start=COLUMN"
            )
            notes.add("already-cut", message, name)
            return Timing()
    if fits:
        return stated
    possible = [unit for unit in others if all(map(_is_a_clip, stretches(timing(unit))))]
    if SAMPLES in possible and (assigned.get("audio"), columns.get("end")) == ("wav", "stop"):
        message = "Their times were taken to count samples, as SpeechBrain's do; see --time-unit"
        notes.add("time-unit", message, name)
        return timing(SAMPLES)
    if possible:
        row, found = next(pair for pair in headers if not _stretch(stated, *pair).fits)
        raise CorpusError(
            f"{name}: {shown} do not fit the files as seconds. {row.where} reaches "
            f"{max(time or 0 for time in _span(stated, row)):g}, but {row.audio.name} lasts "
            f"{found.seconds:.3g} s. They would fit as {' or '.join(possible)}: give time_unit "
            f"(--time-unit {possible[-1]})."
        )
    if "start" in guessed:
        message = f"{shown} do not fit their files, so the files were stored whole; see --columns"
        notes.add("unused-times", message, name)
        return Timing()
    return stated


def likely(free: Sequence[str], known: Mapping[str, str]) -> dict[str, str]:
    """Finds times under names such as "start_sec", if they make a pair with each other."""
    found: dict[str, str] = {}
    for column in free:
        if match := _COLUMN.fullmatch(roles.squeezed(column)):
            found.setdefault(next(role for role in (*ROLES, "offset") if match[role]), column)
    if offset := found.pop("offset", None):
        found.setdefault("end" if "start" in found or "start" in known else "start", offset)
    found = {role: column for role, column in found.items() if role not in known}
    roles_found = found.keys() | known.keys()
    if "end" in roles_found:
        found.pop("duration", None)
    return found if "start" in roles_found and len(roles_found) > 1 else {}


def _shown_by_values(
    free: Sequence[str], sample: Sequence[Row], header: Callable[[File], Header | None]
) -> dict[str, str]:
    """Finds two neighbouring columns that give each row of a recording its own stretch of it."""
    rows = sample[:_FILES_COMPARED]
    if len({row.audio.name for row in rows}) == len(rows):
        return {}

    def are_times(pair: tuple[str, str]) -> bool:
        spans = {
            (row.audio.name, *map(cell_values.as_number, map(row.cells.get, pair))) for row in rows
        }
        if len(spans) < len(rows) or len({span[2] for span in spans}) == 1:
            return False
        for row in rows:
            start, end = (cell_values.as_float(row.cells.get(column)) for column in pair)
            found = 0 <= start < end and header(row.audio)
            if not (found and _Stretch(start, end, found.seconds).fits):
                return False
        return True

    # A row's number may come before its times, and look like a start.
    pairs = list(filter(are_times, itertools.pairwise(free)))
    return dict(zip(("start", "end"), pairs[-1], strict=True)) if pairs else {}


def _unit_in_name(column: str) -> str | None:
    match = _COLUMN.fullmatch(roles.squeezed(column))
    unit = (match["after"] or match["before"]) if match else column.rpartition("_")[2]
    return TIME_UNITS.get(unit)


def _span(timing: Timing, row: Row) -> tuple[float | None, float | None]:
    try:
        return timing.span(row.cells)
    except ValueError:
        return None, None


def _stretch(timing: Timing, row: Row, header: Header) -> _Stretch:
    start, end = _span(timing, row)
    per_second = header.rate if timing.in_samples else 1
    return _Stretch((start or 0) / per_second, end and end / per_second, header.seconds)


def _is_a_clip(stretch: _Stretch) -> bool:
    length = (stretch.end or 0) - stretch.start
    return stretch.fits and stretch.end is not None and length >= _SHORTEST_CLIP_SECONDS
