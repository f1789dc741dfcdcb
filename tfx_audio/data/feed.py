"""Turns a function that loads one batch into a dataset whose buffers fit a budget."""

import collections
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from tfx_audio.common.checks import format_size
from tfx_audio.common.errors import OptionError
from tfx_audio.data.order import Order
from tfx_audio.data.passes import epochs, plain
from tfx_audio.features.python_calls import ALIGNMENT, PythonCall, is_running

_MOST_PREFETCHED = 4
_WORTH_REUSING = 1 << 16


class Batches(Protocol):
    count: int

    def rows(self, epoch: int, batch: int) -> np.ndarray: ...


def first(dataset: Any) -> Any:
    """Returns the first element of a dataset of any length, which `get_single_element` refuses.

    Like any pass over a shuffled dataset, this counts as an epoch.
    """
    for element in dataset:
        return element
    raise OptionError(
        "The dataset is empty, so it has no first element. Check its filters and files."
    )


class Arrays:
    """Gives arrays that become tensors without a copy, and reuses those that nothing holds.

    Fresh memory costs a page fault for every 4 KiB, which is more than filling it does.
    """

    def __init__(self) -> None:
        self._free: collections.deque[np.ndarray] = collections.deque(maxlen=_MOST_PREFETCHED)

    def empty(self, shape: Sequence[int], dtype: Any) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size < _WORTH_REUSING:
            return np.empty(shape, dtype)
        try:
            memory = self._free.pop()
        except IndexError:
            memory = None
        if memory is None or len(memory) < size + ALIGNMENT:
            memory = np.empty(size + ALIGNMENT, np.uint8)
        # Made through the buffer protocol, so that every view keeps `lent` alive, not `memory`.
        lent = np.frombuffer(memory.data, np.uint8, size, -memory.ctypes.data % ALIGNMENT)
        weakref.finalize(lent, self._free.append, memory)
        return lent.view(dtype).reshape(shape)


def batches_that_fit(batch_bytes: float, memory: int, what: str, fix: str) -> int:
    """Returns how many batches may exist at once. One in use and one being made must."""
    if 2 * batch_bytes > memory:
        raise OptionError(
            f"A batch can take {format_size(batch_bytes)} ({what}), and two must fit in memory, "
            f"which is {format_size(memory)}. {fix}, or raise memory to "
            f"{format_size(2.1 * batch_bytes)}."
        )
    return int(memory // max(batch_bytes, 1))


def epoch_seed(order: Order, epoch: tf.Tensor) -> tf.Tensor:
    return tf.random.stateless_uniform([], [order.seed, epoch], 0, tf.int64.max, tf.int64)


def check_count(count: int, order: Order) -> None:
    if order.start_batch > count:
        raise OptionError(f"start_batch is {order.start_batch}, but an epoch has {count} batches.")
    if not count:
        raise OptionError(
            "There are too few rows for one batch on this worker. Lower batch_size, use fewer "
            "shards, or leave out drop_remainder."
        )


def indexed(
    load: Callable[[np.ndarray, int], list[Any]],
    specs: Any,
    batches: Batches,
    order: Order,
    *,
    fitting: int,
    finish: Callable[[Any, tf.Tensor, tf.Tensor], Any] = lambda batch, epoch, number: batch,
    threads: int = 2,
) -> tf.data.Dataset:
    """Returns the batches of an epoch, a new one with each pass.

    Args:
        load: Given a batch's rows and the epoch, returns an array for each of the flattened specs.
        specs: A nest of TensorSpec.
        batches: Says which rows each batch has.
        order: Where to start, and how the rows are shared among workers.
        fitting: How many batches the budget has room for.
        finish: TensorFlow work on a loaded batch, given its epoch and its number too.
        threads: How many batches may be loaded at once.
    """
    check_count(batches.count, order)
    call = PythonCall(lambda epoch, number: load(batches.rows(int(epoch), int(number)), int(epoch)))

    def make(epoch: tf.Tensor, number: tf.Tensor) -> Any:
        tensors = call.unguarded([epoch, number], tf.nest.flatten(specs))
        return finish(tf.nest.pack_sequence_as(specs, tensors), epoch, number)

    def numbers(epoch: tf.Tensor, start: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.range(start, batches.count).map(
            plain(lambda number: (epoch, number))
        )

    # A batch being loaded may exist in its stored form too.
    threads = min(threads, (fitting - 1) // 2)
    wanted = epochs(order).flat_map(plain(numbers)).take_while(plain(is_running))
    dataset = with_length(wanted, batches.count).map(
        plain(make), num_parallel_calls=threads or None
    )
    return bounded(dataset, fitting - 1 - 2 * max(threads, 1), is_sharded=order.shard[1] > 1)


def with_length(dataset: tf.data.Dataset, count: int) -> tf.data.Dataset:
    """Gives a dataset the length of a whole epoch, though a resumed one ends sooner.

    With no length, Keras would cut every epoch down to the first. `assert_cardinality` refuses a
    short one, but TensorFlow takes any repeat for endless, even one of nothing.
    """
    nothing = dataset.take(0).filter(plain(lambda *_: False))
    return dataset.concatenate(nothing.repeat()).take(count)


def fixed_buffers() -> tf.data.Options:
    """Returns options that stop tf.data from growing buffers into whatever memory is free."""
    options = tf.data.Options()
    # The tuner's thread can also miss its call to stop, and hold up an epoch's end by a minute.
    options.autotune.enabled = False
    options.experimental_optimization.inject_prefetch = False
    return options


def prefetched(dataset: tf.data.Dataset, spare: int) -> tf.data.Dataset:
    return dataset.prefetch(min(spare, _MOST_PREFETCHED)) if spare > 0 else dataset


def bounded(dataset: tf.data.Dataset, spare: int, *, is_sharded: bool = False) -> tf.data.Dataset:
    """Prefetches up to `spare` batches, and stops tf.data from adding buffers of its own."""
    options = fixed_buffers()
    options.experimental_optimization.map_parallelization = False
    policy = tf.data.experimental.AutoShardPolicy
    options.experimental_distribute.auto_shard_policy = policy.OFF if is_sharded else policy.DATA
    return prefetched(dataset, spare).with_options(options)
