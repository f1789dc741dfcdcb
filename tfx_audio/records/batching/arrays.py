"""The memory of batches: how many fit, where they come from, and how rows are padded into them."""

import collections
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfx_audio.common.checks import format_size
from tfx_audio.common.errors import OptionError

# TensorFlow and JAX take over an array without a copy only at this alignment.
ALIGNMENT = 64
# All that a feed has in flight, so that the next epoch needs no fresh memory.
_MOST_SPARE = 8
_WORTH_REUSING = 1 << 16


class Arrays:
    """Gives arrays that become tensors without a copy, and reuses those that nothing holds.

    Fresh memory costs a page fault for every 4 KiB, which is more than filling it does.
    """

    def __init__(self) -> None:
        self._free: collections.deque[np.ndarray] = collections.deque(maxlen=_MOST_SPARE)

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


def padded(
    arrays: Sequence[np.ndarray], dtype: Any, pool: Arrays, empty: str | bytes = b""
) -> np.ndarray:
    """Stacks arrays, padded with zeros or empty text to their largest shape."""
    shape = (len(arrays), *map(max, zip(*(array.shape for array in arrays), strict=True)))
    is_text = np.dtype(dtype).kind == "O"
    batch = np.empty(shape, object) if is_text else pool.empty(shape, dtype)
    for number, array in enumerate(arrays):
        batch[pad_around(batch, number, array.shape, empty)] = array[()]
    return batch


def pad_around(
    batch: np.ndarray, number: int, shape: tuple[int, ...], empty: str | bytes = b""
) -> Any:
    """Pads a row of a batch for an array of this shape, and returns the array's index."""
    if shape == batch.shape[1:]:
        return number
    covered = shape[0] if shape[1:] == batch.shape[2:] else 0
    batch[number, covered:] = empty if batch.dtype.kind == "O" else 0
    return (number, *map(slice, shape))
