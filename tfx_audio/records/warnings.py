"""Warnings about a dataset, counted by kind."""

import dataclasses
from collections.abc import Iterable, Iterator

_IDS_KEPT = 5


@dataclasses.dataclass(frozen=True)
class DatasetWarning:
    """`kind` is a fixed word, and `ids` names the first few of the `count` clips concerned."""

    kind: str
    message: str
    count: int
    ids: list[str]


class Warnings:
    def __init__(self) -> None:
        self._by_kind: dict[str, DatasetWarning] = {}

    def add(self, kind: str, message: str, name: str, *, first: bool = False) -> None:
        """Counts one more name. With `first`, it is shown before those that came earlier."""
        new = DatasetWarning(kind, message, 1, [name])
        if first and (known := self._by_kind.get(kind)):
            self._by_kind[kind], new = new, known
        self.merge([new])

    def merge(self, others: Iterable[DatasetWarning]) -> None:
        for new in others:
            if known := self._by_kind.get(new.kind):
                ids = (known.ids + new.ids)[:_IDS_KEPT]
                new = DatasetWarning(known.kind, known.message, known.count + new.count, ids)
            self._by_kind[new.kind] = new

    def __iter__(self) -> Iterator[DatasetWarning]:
        return iter(self._by_kind.values())
