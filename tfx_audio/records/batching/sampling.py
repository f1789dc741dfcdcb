"""Which records an epoch draws, and how often, when that is not each of them once."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tfx_audio.common.errors import OptionError
from tfx_audio.records.batching.grouping import CHUNK, grouped
from tfx_audio.records.batching.order import Buckets, keys
from tfx_audio.records.columns import python_values
from tfx_audio.records.views import View

_MOST_GROUPS = 100_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sampling:
    """See `from_records`.

    Attributes:
        sizes: How many records each dataset has.
        group_of: Maps a value of `balance` to its group.
        crop: If given, a record counts once for each crop of this length that it holds.
    """

    sizes: Sequence[int]
    weights: Sequence[float] | None = None
    balance: str | None = None
    balance_power: float = 1.0
    group_of: Callable[[Any], Any] | None = None
    crop: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.balance_power, numbers.Real) and 0 <= self.balance_power <= 1):
            raise OptionError(f"The power of balance is {self.balance_power!r}; give 0 to 1.")
        if (weights := self.weights) is None:
            return
        if not (
            isinstance(weights, Sequence | np.ndarray)
            and len(weights) == len(self.sizes)
            and all(isinstance(w, numbers.Real) and 0 <= float(w) < math.inf for w in weights)
            and sum(weights) > 0
        ):
            raise OptionError(
                f"weights is {weights!r}; give a share for each of the {len(self.sizes)} datasets, "
                "none below zero, as in [0.8, 0.2]."
            )
        for number, (weight, size) in enumerate(zip(weights, self.sizes, strict=True)):
            if weight and not size:
                raise OptionError(f"Dataset {number} has a weight, but no records. Leave it out.")

    @property
    def is_random(self) -> bool:
        return self.weights is not None or self.balance is not None

    def __bool__(self) -> bool:
        return self.is_random or self.crop is not None


class Draws:
    """Maps the slots of an epoch, which come bucket after bucket, to records.

    The records of one group and one bucket are a cell, and each cell has a fixed number of slots.
    A cell is gone through in a scattered order that runs on from epoch to epoch, so none of its
    records comes again before all have come.

    Attributes:
        bucket_counts: How many slots each bucket has.
        may_repeat: Whether a record can come twice in an epoch.
    """

    def __init__(self, view: View, sampling: Sampling, buckets: Buckets | None, seed: int) -> None:
        self._bucket_count = width = len(buckets.edges) if buckets else 1
        self._per_epoch, self.may_repeat = 0, bool(sampling)
        counts, (self._members, self._ends) = grouped(self._memberships(view, sampling, buckets), 2)
        # Each member takes as many places in its cell as it has crops.
        before = 0
        for start in range(0, len(self._ends), CHUNK):
            chunk = self._ends[start : start + CHUNK]
            before = (chunk := np.add(np.cumsum(chunk), before, out=chunk))[-1]
        cells = np.flatnonzero(counts)
        ends = self._ends[np.cumsum(counts)[cells] - 1]
        totals = np.diff(ends, prepend=0)
        quotas = self._quotas(cells // width, totals, sampling) if sampling.is_random else totals
        order = np.argsort(cells % width, kind="stable")
        self._quota, self._total, self._base = quotas[order], totals[order], (ends - totals)[order]
        self._first_slot = np.cumsum(self._quota) - self._quota
        self.bucket_counts = np.bincount(cells % width, quotas, width).astype(np.int64)
        is_partial = self._quota != self._total
        self._stride = np.where(is_partial, _scattering_strides(self._total), 1)
        self._offset = is_partial * (
            keys(seed, 0, 0, 0, 0)[0] % self._total.astype(np.uint64)
        ).astype(np.int64)

    def positions(self, slots: np.ndarray, epoch: int) -> np.ndarray:
        cell = np.searchsorted(self._first_slot, slots, side="right") - 1
        total = self._total[cell]
        turn = (epoch * self._quota[cell] + slots - self._first_slot[cell]) % total
        place = self._base[cell] + (turn * self._stride[cell] + self._offset[cell]) % total
        return self._members[np.searchsorted(self._ends, place, side="right")]

    def _memberships(
        self, view: View, sampling: Sampling, buckets: Buckets | None
    ) -> Iterator[np.ndarray]:
        """Yields rows of a cell, a record's position, and its number of crops."""
        dataset_ends, numbers_of = np.cumsum(sampling.sizes), dict[Any, int]()
        for positions in view.chunks(for_table=sampling.balance is not None):
            crops, cells = np.ones_like(positions), np.zeros_like(positions)
            if buckets or sampling.crop:
                lengths = view.index_field("frames", positions)
                cells = buckets.of(lengths) if buckets else cells
                crops = np.maximum(np.rint(lengths / sampling.crop), 1) if sampling.crop else crops
            self._per_epoch += int(crops.sum())
            if sampling.weights is not None:
                cells = (
                    cells + np.searchsorted(dataset_ends, positions, "right") * self._bucket_count
                )
            rows = np.stack([cells, positions, crops.astype(np.int64)], 1)
            if sampling.balance is not None:
                groups = _groups(view, positions, sampling, numbers_of)
                rows = np.repeat(rows, list(map(len, groups)), axis=0)
                flat = np.fromiter(itertools.chain.from_iterable(groups), np.int64)
                rows[:, 0] += flat * _datasets(sampling) * self._bucket_count
            yield rows

    def _quotas(self, groups: np.ndarray, totals: np.ndarray, sampling: Sampling) -> np.ndarray:
        """Shares the epoch among datasets, then among their groups, then among cells."""
        distinct, firsts = np.unique(groups, return_index=True)
        datasets = distinct % _datasets(sampling)
        weights = np.array([1.0] if sampling.weights is None else sampling.weights, float)
        sizes = np.add.reduceat(totals, firsts) ** (1.0 - sampling.balance_power)
        shares = weights[datasets] * sizes / np.bincount(datasets, sizes)[datasets]
        pairs = zip(
            _apportioned(self._per_epoch, shares), np.split(totals, firsts[1:]), strict=True
        )
        return np.concatenate([_apportioned(quota, cells) for quota, cells in pairs])


def _datasets(sampling: Sampling) -> int:
    return 1 if sampling.weights is None else len(sampling.sizes)


def _groups(
    view: View, positions: np.ndarray, sampling: Sampling, numbers_of: dict[Any, int]
) -> list[list[int]]:
    """Returns the groups of each record: one for each item of a list, and one for an empty list."""
    name = sampling.balance or ""
    view.require_column(name)
    found = []
    for value in python_values(view.take(name, positions)):
        items = (value or [""]) if isinstance(value, list) else [value]
        # NaN equals nothing, so each would be a group.
        items = [item if item == item else "" for item in items]
        distinct = dict.fromkeys(map(sampling.group_of, items) if sampling.group_of else items)
        found.append([numbers_of.setdefault(item, len(numbers_of)) for item in distinct])
        if len(numbers_of) > _MOST_GROUPS:
            raise OptionError(
                f"balance is {name!r}, which has over {_MOST_GROUPS:,} values. Add a coarser "
                "feature with Records.with_columns."
            )
    return found


def _apportioned(total: int, weights: np.ndarray) -> np.ndarray:
    """Divides a number by largest remainders. Whatever has weight gets at least one."""
    if not total:
        return np.zeros(len(weights), np.int64)
    exact = total * (weights / weights.sum())
    parts = np.maximum(exact.astype(np.int64), weights > 0)
    lacking = total - int(parts.sum())
    parts[
        np.argsort(np.where(weights > 0, parts - exact, 1), kind="stable")[: max(lacking, 0)]
    ] += 1
    while lacking < 0 and len(spare := np.flatnonzero(parts > 1)):
        taken = spare[np.argsort(-parts[spare], kind="stable")[:-lacking]]
        parts[taken] -= 1
        lacking += len(taken)
    return parts


def _scattering_strides(sizes: np.ndarray) -> np.ndarray:
    """Returns steps that visit all of range(size), with any run of them spread evenly over it."""
    strides = np.maximum((sizes * (5**0.5 - 1) / 2).astype(np.int64), 1)
    while (is_shared := np.gcd(strides, sizes) > 1).any():
        strides += is_shared
    return strides
