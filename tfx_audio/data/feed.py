"""Turns a function that loads one batch into a dataset whose buffers fit a budget."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfx_audio.common.errors import OptionError
from tfx_audio.data.passes import epochs, plain
from tfx_audio.features.python_calls import PythonCall, is_running
from tfx_audio.records.batching.order import Order

_MOST_PREFETCHED = 4
_MOST_LOADERS = 2


def first(dataset: Any) -> Any:
    """Returns the first element of a dataset of any length, which `get_single_element` refuses.

    Like any pass over a shuffled dataset, this counts as an epoch.

    Args:
        dataset: Any tf.data.Dataset.

    Examples:
        >>> data.first(tf.data.Dataset.range(5).batch(2)).numpy()
        array([0, 1])
    """
    for element in dataset:
        return element
    raise OptionError(
        "The dataset is empty, so it has no first element. Check its filters and files."
    )


def epoch_seed(order: Order, epoch: tf.Tensor) -> tf.Tensor:
    return tf.random.stateless_uniform([], [order.seed, epoch], 0, tf.int64.max, tf.int64)


def loaders(fitting: int) -> int:
    """Returns how many batches may be loaded beside the one in use. Each may exist in two forms."""
    return min(_MOST_LOADERS, (fitting - 1) // 2)


def indexed(
    load: Callable[[int, int], list[Any]],
    specs: Any,
    count: int,
    order: Order,
    *,
    fitting: int,
    finish: Callable[[Any, tf.Tensor, tf.Tensor], Any] = lambda batch, epoch, number: batch,
    threads: int = _MOST_LOADERS,
) -> tf.data.Dataset:
    """Returns the batches of an epoch, a new one with each pass.

    Args:
        load: Given the epoch and a batch's number, returns an array for each flattened spec.
        specs: A nest of TensorSpec.
        count: The batches in an epoch.
        order: Where to start, and how the rows are shared among workers.
        fitting: How many batches the budget has room for.
        finish: TensorFlow work on a loaded batch, given its epoch and its number too.
        threads: How many batches may be loaded at once.
    """
    order.check_count(count)
    call = PythonCall(lambda epoch, number: load(int(epoch), int(number)))

    def make(epoch: tf.Tensor, number: tf.Tensor) -> Any:
        tensors = call.unguarded([epoch, number], tf.nest.flatten(specs))
        return finish(tf.nest.pack_sequence_as(specs, tensors), epoch, number)

    def numbers(epoch: tf.Tensor, start: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.range(start, count).map(plain(lambda number: (epoch, number)))

    threads = min(threads, loaders(fitting))
    wanted = epochs(order).flat_map(plain(numbers)).take_while(plain(is_running))
    dataset = with_length(wanted, count).map(plain(make), num_parallel_calls=threads or None)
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
    # The autotuner's thread can also miss its stop signal, and delay an epoch's end by a minute.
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
