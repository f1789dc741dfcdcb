"""Loads any batch of any epoch, by the quickest way that its records allow."""

import itertools
import os
import threading

import numpy as np

from tfx_audio.native import extension
from tfx_audio.records.batching import native_loader
from tfx_audio.records.batching.collator import Batch, Collator
from tfx_audio.records.batching.order import BucketedBatches, EvenBatches
from tfx_audio.records.batching.record_loader import RecordLoader
from tfx_audio.records.batching.sampling import Draws
from tfx_audio.records.views import View


class Loader:
    """Threads and forked processes may share it. Without `draws`, a slot is a position."""

    def __init__(
        self,
        view: View,
        collator: Collator,
        batches: EvenBatches | BucketedBatches,
        *,
        seed: int,
        memory: int,
        draws: Draws | None,
    ) -> None:
        extension.say_if_missing()
        self._batches, self._draws = batches, draws
        self._decoded = RecordLoader(view, collator, seed)
        self._native = native_loader.NativeLoader(view, collator, seed)
        self._per_block = -(
            -native_loader.block_rows(view, collator.spec, memory) // batches.most_rows
        )
        self._blocks: dict[tuple[int, int], tuple[native_loader.Block | None, list[int]]] = {}
        # By process, since a fork may come while one is held.
        self._locks: dict[int, threading.Lock] = {}

    def __call__(self, epoch: int, number: int) -> Batch:
        if self._per_block:
            within = number % self._per_block
            block, starts = self._block(epoch, number - within)
            if block:
                return self._native(block, slice(*starts[within : within + 2]))
        return self._decoded(*self._drawn(self._batches.rows(epoch, number), epoch), epoch)

    def _drawn(self, slots: np.ndarray, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the positions of the slots' records, and the turns that seed their crops."""
        if not self._draws:
            return slots, slots
        positions = self._draws.positions(slots, epoch)
        return positions, slots if self._draws.may_repeat else positions

    def _block(self, epoch: int, first: int) -> tuple[native_loader.Block | None, list[int]]:
        """Returns the block that starts with this batch, and the row where each batch starts."""
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if (epoch, first) not in self._blocks:
                # A slower thread may still want the last one.
                self._blocks = dict(list(self._blocks.items())[-1:])
                numbers = range(first, min(first + self._per_block, self._batches.count))
                slots = [self._batches.rows(epoch, number) for number in numbers]
                block = self._native.block(*self._drawn(np.concatenate(slots), epoch), epoch)
                self._blocks[epoch, first] = block, [0, *itertools.accumulate(map(len, slots))]
            return self._blocks[epoch, first]
