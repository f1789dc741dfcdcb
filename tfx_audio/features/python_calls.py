"""Calls Python from a graph, without TensorFlow's leak or its hangs.

TensorFlow keeps every function that it is given until `clear_session`. So it is only ever given
`_dispatch`, with a key that it holds as a tensor. The function goes when the key's memory does.

A thread that is in Python as the interpreter ends never returns, and an iterator waits for its
threads. So graphs look at a flag before they call, and the exit raises it and lets them finish.
For the same reason, the garbage collector must not end an iterator from one of those threads.
"""

import _thread
import atexit
import gc
import itertools
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.records.batching.arrays import ALIGNMENT

# A graph copies a tensor of up to 128 numbers instead of holding it.
_KEY_SIZE = 136
# Time for a call that has passed the flag to arrive.
_QUIET_SECONDS = 0.1
_ITERATORS = {tf.data.Iterator, tf.distribute.DistributedIterator}

_functions: dict[int, Callable[..., Any]] = {}
_numbers = itertools.count()
_running: set[int] = set()
_calling_threads: set[int] = set()
_iterators: weakref.WeakSet[Any] = weakref.WeakSet()
_spared: list[Any] = []


class PythonCall:
    """A function of NumPy values that lives as long as this, or any graph that calls it.

    The function must not refer to this object.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        number = next(_numbers)
        _functions[number] = function
        memory = np.full(_KEY_SIZE + ALIGNMENT // 8, number, np.int64)
        self._key = memory[-memory.ctypes.data % ALIGNMENT // 8 :][:_KEY_SIZE]
        if tf.compat.v1.executing_eagerly_outside_functions():
            weakref.finalize(memory, _functions.pop, number).atexit = False
            with tf.init_scope():
                self._key = tf.experimental.dlpack.from_dlpack(self._key.__dlpack__())

    def unguarded(self, inputs: Sequence[Any], specs: Sequence[tf.TensorSpec]) -> list[tf.Tensor]:
        """Returns the function's results. The caller has just looked at `is_running`."""
        dtypes = [spec.dtype for spec in specs]
        results = tf.nest.flatten(tf.numpy_function(_dispatch, [self._key, *inputs], dtypes))
        for result, spec in zip(results, specs, strict=True):
            result.set_shape(spec.shape)
        return results

    def __call__(self, inputs: Sequence[Any], specs: Sequence[tf.TensorSpec]) -> list[tf.Tensor]:
        """Returns the function's results; once the program is ending, zeros."""

        def zeros() -> list[tf.Tensor]:
            return [tf.zeros([size or 1 for size in s.shape], s.dtype) for s in specs]

        return tf.nest.flatten(tf.cond(is_running(), lambda: self.unguarded(inputs, specs), zeros))


def is_running(*_: Any) -> tf.Tensor:
    """Says whether a graph may still call Python."""
    return ~tf.raw_ops.VarIsInitializedOp(resource=_exit_flag())


def _exit_flag() -> tf.Tensor:
    # Found by name, since a dataset that is copied to another device copies what it captures.
    return tf.raw_ops.VarHandleOp(dtype=tf.bool, shape=[], shared_name="tfx_audio_exit")


def _dispatch(key: np.ndarray, *inputs: Any) -> Any:
    _calling_threads.add(_thread.get_ident())
    _running.add(call := next(_numbers))
    try:
        return _functions[int(key[0])](*inputs)
    finally:
        _running.discard(call)


def _spare_iterators(phase: str, info: dict[str, int]) -> None:
    """Holds iterators through a collection in a thread that calls us, and lets go elsewhere."""
    if phase == "start" and _functions:
        # Every object is new to some collection, so this finds them all.
        new = gc.get_objects(0)
        if kinds := {kind for kind in set(map(type, new)) if _ITERATORS & {*kind.__mro__}}:
            _iterators.update(item for item in new if type(item) in kinds)
        if _thread.get_ident() in _calling_threads - {threading.main_thread().ident}:
            _spared.extend(_iterators)
    elif _spared:
        # Not a threading.Thread, whose locks this thread may be holding.
        held, _spared[:] = _spared.copy(), []
        _thread.start_new_thread(held.clear, ())


def _finish_calls(pid: int) -> None:
    if not _functions or pid != os.getpid() or not tf.executing_eagerly():
        return
    with tf.device("CPU:0"):
        tf.raw_ops.AssignVariableOp(resource=_exit_flag(), value=True)
    last = next(_numbers)
    while True:
        was_idle = not _running
        time.sleep(_QUIET_SECONDS)
        last, before = next(_numbers), last
        if was_idle and last == before + 1:
            return


gc.callbacks.append(_spare_iterators)
atexit.register(_finish_calls, os.getpid())
