"""Finds the records that ingest cut from one long clip, so that they can be taken as one again."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfx_audio.records import events
from tfx_audio.records.columns import python_values
from tfx_audio.records.selecting import table_rows
from tfx_audio.records.views import View

_PIECE_ID = re.compile(r"(.*)#(\d{5,})", re.DOTALL)
_COLUMNS = ("id", "offset", "num_samples", "sample_rate")
_MOST_ROWS, _TOUCHING_SECONDS = 64, 1e-6


class Whole(NamedTuple):
    """The records at `positions`. If there are several, `name` is the id that they share."""

    positions: range
    name: str = ""
    piece_seconds: float = 0.0


def wholes_in(view: View) -> Iterator[Whole]:
    """Yields every record once, in order."""
    if not all(map(view.is_column, _COLUMNS)):
        yield from (Whole(range(n, n + 1)) for n in range(view.count))
        return
    whole, expected = None, None
    for position, id_, offset, length, rate in _rows(view):
        found = _PIECE_ID.fullmatch(str(id_))
        place = found and (found[1], int(found[2]), offset)
        if whole and place and place == expected:
            whole = whole._replace(positions=range(whole.positions.start, position + 1))
        else:
            if whole:
                yield whole
            whole = Whole(range(position, position + 1), found[1] if found else "", length / rate)
        expected = place and (place[0], place[1] + 1, offset + length)
    if whole:
        yield whole


def lengths_in(view: View) -> set[float]:
    """Returns the first few lengths, in seconds, at which clips were cut."""
    found: set[float] = set()
    for whole in wholes_in(view):
        if len(whole.positions) > 1 and len(found) < _MOST_ROWS:
            found.add(whole.piece_seconds)
    return found


def events_of(view: View, whole: Whole) -> dict[str, list[Any]]:
    """Returns the events of all the pieces, timed from the first. One that a cut divided is one."""
    found: list[list[Any]] = []
    start, cut_off = 0.0, list[list[Any]]()
    for first in whole.positions[::_MOST_ROWS]:
        for row in table_rows(
            view, np.arange(first, min(first + _MOST_ROWS, whole.positions.stop))
        ):
            end, reaching = start + row["num_samples"] / row["sample_rate"], []
            for label, onset, offset in zip(*(row[name] for name in events.FEATURES), strict=True):
                same = (event for event in cut_off if event[0] == label and onset == 0 < offset)
                if event := next(same, None):
                    cut_off.remove(event)
                    event[2] = start + offset
                else:
                    found.append(event := [label, start + onset, start + offset])
                if event[2] >= end - _TOUCHING_SECONDS:
                    reaching.append(event)
            start, cut_off = end, reaching
    labels, *times = zip(*found, strict=True) if found else ((), (), ())
    rounded = ([round(time, 6) for time in each] for each in times)
    return dict(zip(events.FEATURES, [list(labels), *rounded], strict=True))


def _rows(view: View) -> Iterator[tuple[Any, ...]]:
    return itertools.chain.from_iterable(
        zip(
            chunk.tolist(),
            *(python_values(view.take(name, chunk)) for name in _COLUMNS),
            strict=True,
        )
        for chunk in view.chunks()
    )
