"""A 95% interval for a task's figure, which allows for clips that share a speaker or a recording.

Leaving out each group in turn gives the figure's variance (the jackknife). For a share, that says
how many independent clips the score is worth, and Wilson's interval for so many follows, as Korn
and Graubard do for surveys. So a perfect score on a few clips still has a wide interval.
"""

import collections
import math
import statistics

import xxhash

from tfx_audio.tasks.tally import Tally
from tfx_audio.tasks.task import Counts, Task

# More groups than this are pooled at random, which bounds the memory and the time.
_MOST_POOLS = 48
_Z = 1.96
_FIRST_T = (12.706, 4.303, 3.182, 2.776)


class Groups:
    """Tallies by group. `count` is exact up to the number of pools."""

    def __init__(self) -> None:
        self._own: dict[str, int] = {}
        self._pools = [Tally(_MOST_POOLS) for _ in range(_MOST_POOLS)]

    @property
    def count(self) -> int:
        return len(self._own)

    def add(self, task: Task, group: str, counts: Counts) -> None:
        if len(self._own) < _MOST_POOLS:
            self._own.setdefault(group, len(self._own))
        pool = self._own.get(group, xxhash.xxh32_intdigest(ascii(group).encode()) % _MOST_POOLS)
        self._pools[pool].add(task, counts)

    def interval(self, task: Task, figure: float, recordings: int) -> tuple[float, float] | None:
        """Returns None if one group is all that there is of a figure that has no bounds."""
        pools, total = self._pools[: self.count], collections.Counter[object]()
        for pool in pools:
            total.update(pool.counts)
        variance, t = 0.0, _t(max(len(pools) - 1, 1))
        if len(pools) > 1:
            without = [task.figures(_less(total, pool.counts))[task.metric] for pool in pools]
            variance = statistics.pvariance(without) * (len(pools) - 1)
        if not (task.metric_format.endswith("%") and 0 <= figure <= 1):
            margin = t * math.sqrt(variance)
            least = 0 if task.metric_format.endswith("%") else -math.inf
            return (max(figure - margin, least), figure + margin) if len(pools) > 1 else None
        # With no spread to go by, each recording is one trial, or less if they have few speakers.
        doubt = (_Z / t) ** 2 if len(pools) < _MOST_POOLS else 1
        records, worth = sum(pool.records for pool in pools), max(recordings * doubt, len(pools))
        if variance > 1e-12 and 0 < figure < 1:
            worth = figure * (1 - figure) / variance * (_Z / t) ** 2
            # A clip is one trial of a label, though it holds many words or events.
            worth = min(worth, math.inf if task.is_timed else records)
        return _wilson(figure, worth)


def _less(total: Counts, part: Counts) -> Counts:
    rest = total.copy()
    rest.subtract(part)
    return collections.Counter({key: n for key, n in rest.items() if n or key not in part})


def _wilson(share: float, count: float) -> tuple[float, float]:
    middle = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    half = (
        _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2) / (1 + _Z**2 / count)
    )
    return max(0.0, min(middle - half, share)), min(1.0, max(middle + half, share))


def _t(freedom: int) -> float:
    """Returns the 97.5th percentile of Student's t, to within 0.01."""
    if freedom <= len(_FIRST_T):
        return _FIRST_T[freedom - 1]
    return _Z + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3
