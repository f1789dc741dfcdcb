"""Adds up a task's counts over records."""

import collections

from tfx_audio.tasks.task import Counts, Task

_MOST_COUNTS = 200_000


class Tally:
    """The counts of some records, which the task coarsens if they grow many.

    `shares` is how many tallies share the memory of one.
    """

    def __init__(self, shares: int = 1) -> None:
        self.records = 0
        self.counts: Counts = collections.Counter()
        self._limit = self._most = _MOST_COUNTS // shares

    def add(self, task: Task, counts: Counts, records: int = 1) -> None:
        self.records += records
        self.counts.update(counts)
        if len(self.counts) > self._limit:
            self.counts = task.coarsened(self.counts)
            self._limit = max(self._most, 2 * len(self.counts))


def as_score(task: Task, figure: float) -> float:
    """Turns a task's metric into one that is better when higher, or back."""
    return 1 - figure if task.is_error else figure
