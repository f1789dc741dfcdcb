"""Datasets whose every pass is a Python iterator, or the next epoch."""

import itertools
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.features.python_calls import PythonCall, is_running
from tfx_audio.records.batching.order import Order

_NUMBER = tf.TensorSpec([], tf.int64)


def plain(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turns off AutoGraph for a function. AutoGraph is slow, and our functions do not need it."""
    return tf.autograph.experimental.do_not_convert(function)


def epochs(order: Order) -> tf.data.Dataset:
    """Returns a dataset of one (epoch, first batch) pair, which moves on with each pass over it."""
    counter, upcoming = itertools.count(order.start_epoch), order.start_epoch

    def begin() -> tuple[np.int64, np.int64]:
        nonlocal upcoming
        epoch = upcoming
        if not _is_keras_building():
            upcoming = (epoch := next(counter)) + 1
        return np.int64(epoch), np.int64(order.start_batch if epoch == order.start_epoch else 0)

    call = PythonCall(begin)
    once = tf.data.Dataset.range(1).take_while(plain(is_running))
    return once.map(plain(lambda _: tuple(call.unguarded([], [_NUMBER] * 2))))


def _is_keras_building() -> bool:
    """Under a strategy, Keras takes a batch to build the model on, and then starts afresh.

    Nothing else tells that pass from a short epoch, such as one of `steps_per_epoch`.
    """
    return any(
        frame.f_code.co_name.endswith("_symbolic_build")
        and frame.f_globals.get("__name__", "").startswith("keras.")
        for top in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(top)
    )


def generated(
    start: Callable[[int], Iterator[Sequence[Any]]], specs: Sequence[tf.TensorSpec], number: Any = 0
) -> tf.data.Dataset:
    """Returns the tuples of `start(number)`, as `Dataset.from_generator` would without its leak."""
    iterators: dict[int, Iterator[Sequence[Any]]] = {}
    keys = itertools.count()
    nothing = [np.zeros([n or 0 for n in s.shape], s.dtype.as_numpy_dtype) for s in specs]
    nothing = [np.full(n.shape, b"", object) if n.dtype == object else n for n in nothing]

    def open_pass(number: np.int64) -> np.int64:
        iterators[key := next(keys)] = start(int(number))
        return np.int64(key)

    def advance(key: np.int64) -> list[Any]:
        found = next(iterators[int(key)], None)
        return [found is not None, *(nothing if found is None else found)]

    def close_pass(key: np.int64) -> np.int64:
        iterators.pop(int(key), None)
        return key

    def traced(function: Callable[[Any], Any], results: Sequence[tf.TensorSpec]) -> Any:
        call = PythonCall(function)
        graph = tf.function(lambda value: call([value], results), autograph=False)
        return graph.get_concrete_function(_NUMBER)

    flagged = (tf.TensorSpec([], tf.bool), *specs)
    opening, advancing = traced(open_pass, [_NUMBER]), traced(advance, flagged)
    closing = traced(close_pass, [_NUMBER])
    with tf.device("CPU"):
        variant = tf.raw_ops.GeneratorDataset(
            init_func=opening,
            init_func_other_args=[tf.cast(number, tf.int64), *opening.captured_inputs],
            next_func=advancing,
            next_func_other_args=advancing.captured_inputs,
            finalize_func=closing,
            finalize_func_other_args=closing.captured_inputs,
            **flat_structure(flagged),
        )
    dataset = tf.data.experimental.from_variant(variant, flagged)
    return dataset.take_while(plain(lambda more, *_: more)).map(plain(lambda _, *values: values))


def flat_structure(element_spec: Any) -> dict[str, Any]:
    """Returns the arguments that describe a dataset's elements to a raw op."""
    specs = tf.nest.flatten(element_spec)
    return {"output_types": [s.dtype for s in specs], "output_shapes": [s.shape for s in specs]}
