"""Cuts clips out of a recording in one pass over its blocks."""

import collections
import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Piece(NamedTuple):
    """Part of a stretch, or all of it.

    Attributes:
        stretch: The stretch's position in the list given.
        number: Which piece of that stretch this is, from 0.
        samples: [frames, channels]; None if the recording ends before the stretch starts.
        more: Whether another piece of the stretch follows.
    """

    stretch: int
    number: int
    offset: int
    samples: np.ndarray | None
    more: bool


def cut(
    blocks: Iterator[np.ndarray], stretches: Sequence[tuple[int, int | None]], limit: int
) -> Iterator[Piece]:
    """Yields each (start, end) stretch in pieces of at most `limit` frames, in order of offset.

    Stretches may overlap, and an end of None means the end of the recording. At most one piece
    and two blocks are held.
    """
    held: collections.deque[np.ndarray] = collections.deque()
    first = last = 0
    waiting = sorted((start, which, 0) for which, (start, _) in enumerate(stretches))
    while waiting:
        start, which, number = heapq.heappop(waiting)
        end = stretches[which][1]
        stop = start + limit if end is None else min(start + limit, end)
        while True:
            while held and first + len(held[0]) <= start:
                first += len(held.popleft())
            # One frame beyond the piece tells whether it is the last.
            if last > stop or (block := next(blocks, None)) is None:
                break
            held.append(block)
            last += len(block)
        more = last > stop and stop != end
        if more:
            heapq.heappush(waiting, (stop, which, number + 1))
        yield Piece(which, number, start, _slice(held, start - first, stop - first), more)


def _slice(blocks: Sequence[np.ndarray], start: int, stop: int) -> np.ndarray | None:
    parts = []
    for block in blocks:
        if stop <= max(start, 0):
            break
        parts.append(block[max(start, 0) : stop])
        start, stop = start - len(block), stop - len(block)
    return np.concatenate(parts) if len(parts) > 1 else parts[0] if parts else None
