"""Overlapping windows from the rows of a matrix, made a batch at a time."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.common import checks
from tfx_audio.common.errors import OptionError
from tfx_audio.data import collate, feed
from tfx_audio.data.matrix import Matrix
from tfx_audio.records.batching import arrays
from tfx_audio.records.batching.order import EvenBatches, Order

# Rows are fetched and cast this much at a time, which stays in the processor's cache.
_STEP_BYTES = 512 * checks.KIB


def from_rows(
    x: Any,
    y: Any = None,
    *,
    window: int,
    hop: int,
    batch_size: int = 32,
    pad_end: bool = False,
    sample_weight: Any = None,
    num_classes: Any = None,
    named_inputs: bool = False,
    shuffle: bool = False,
    seed: int = 0,
    shard: Any = None,
    drop_remainder: bool = False,
    start_epoch: int = 0,
    start_batch: int = 0,
    memory: int | str = checks.DEFAULT_MEMORY,
) -> tf.data.Dataset:
    """Yields float32 [batch, windows, window] equal to `tf.signal.frame`'s, with `y` if given.

    The matrix is never copied, cast whole or put in the graph.

    Args:
        x: [rows, time], or [rows, time, channels], which adds a last axis to the result: an
            array, a memmap or the path of a .npy file.
        y: Labels with an entry for each row, or a nest of dicts and tuples of them.
        window: Samples in a window.
        hop: Samples from the start of one window to the next.
        batch_size: Rows in a batch.
        pad_end: Starts a window at every hop, filled with zeros past the end of the row.
        sample_weight: Like `y`; it comes third in each batch.
        num_classes: Makes labels one-hot: a number for all of `y`, or a nest like `y` with a
            number or None for each entry.
        named_inputs: Yields {"input_0": [batch, window], "input_1": ...}, one for each window.
        shuffle, seed, shard, drop_remainder, start_epoch, start_batch, memory: See `from_records`.

    Examples:
        >>> x, y = np.zeros((100, 2000)), np.zeros(100, int)
        >>> windows, labels = data.first(data.from_rows(x, y, window=50, hop=25))
        >>> windows.shape
        TensorShape([32, 79, 50])
    """
    order = Order(
        shuffle=shuffle,
        seed=seed,
        shard=shard,
        drop_remainder=drop_remainder,
        start_epoch=start_epoch,
        start_batch=start_batch,
    )
    windows = _Windows(Matrix("x", x), window, hop, pad_end)
    rows = len(windows.matrix.array)
    if sample_weight is not None and y is None:
        raise OptionError("sample_weight is given without y. Give both.")
    extras = tuple(
        _nest(name, given, rows)
        for name, given in (("y", y), ("sample_weight", sample_weight))
        if given is not None
    )
    columns: list[Matrix] = tf.nest.flatten(extras)
    depths = _depths(extras[0], num_classes) if extras and num_classes is not None else []
    batches = EvenBatches(rows, batch_size, order)

    def load(epoch: int, number: int) -> list[np.ndarray]:
        chosen = batches.rows(epoch, number)
        taken = [column.take(chosen) for column in columns]
        return [windows.of(chosen), *(t.astype(collate.narrowed(t.dtype)) for t in taken)]

    def spec(column: Matrix) -> tf.TensorSpec:
        dtype = collate.tensor_dtype(collate.narrowed(column.array.dtype))
        return tf.TensorSpec([batches.static_size, *column.array.shape[1:]], dtype)

    def finish(batch: Any, epoch: tf.Tensor, number: tf.Tensor) -> Any:
        inputs, *rest = batch
        if named_inputs:
            inputs = {f"input_{n}": one for n, one in enumerate(tf.unstack(inputs, axis=1))}
        if depths:
            pairs = zip(tf.nest.flatten(rest[0]), depths, strict=True)
            rest[0] = tf.nest.pack_sequence_as(rest[0], [_one_hot(*pair) for pair in pairs])
        return (inputs, *rest) if rest else inputs

    row_bytes = (
        4 * math.prod(windows.shape)
        + sum(c.array[:1].nbytes for c in columns)
        + 4 * sum(filter(None, depths))
    )
    what = f"{batch_size:,} rows of {list(windows.shape)} float32"
    fitting = arrays.batches_that_fit(
        min(batch_size, rows) * row_bytes, checks.parse_memory(memory), what, "Lower batch_size"
    )
    specs = (
        tf.TensorSpec([batches.static_size, *windows.shape]),
        *tf.nest.map_structure(spec, extras),
    )
    return feed.indexed(load, specs, batches.count, order, fitting=fitting, finish=finish)


class _Windows:
    def __init__(self, matrix: Matrix, window: int, hop: int, pad_end: bool) -> None:
        array = matrix.array
        if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
            raise OptionError(
                f"x is {array.dtype} {list(array.shape)}; give numbers shaped [rows, time] or "
                "[rows, time, channels]."
            )
        self.matrix, self._arrays = matrix, arrays.Arrays()
        self._window, self._hop = (
            checks.whole_number("window", window),
            checks.whole_number("hop", hop),
        )
        self._time = array.shape[1]
        if window > self._time and not pad_end:
            raise OptionError(
                f"window is {window:,}, but a row has {self._time:,} samples. Shorten it, or pass "
                "pad_end=True."
            )
        count = -(-self._time // hop) if pad_end else 1 + (self._time - window) // hop
        self.shape = (count, window, *array.shape[2:])
        self._step = max(1, _STEP_BYTES // array[0].nbytes)

    def of(self, rows: np.ndarray) -> np.ndarray:
        batch = self._arrays.empty((len(rows), *self.shape), np.float32)
        length = max(self._time, (self.shape[0] - 1) * self._hop + self._window)
        cast = np.zeros((min(self._step, len(rows)), length, *self.shape[2:]), np.float32)
        row, time, *channel = cast.strides
        framed: np.ndarray = np.ndarray(
            (len(cast), *self.shape),
            np.float32,
            cast,
            strides=(row, time * self._hop, time, *channel),
        )
        for start in range(0, len(rows), self._step):
            taken = self.matrix.take(rows[start : start + self._step])
            cast[: len(taken), : self._time] = taken
            batch[start : start + len(taken)] = framed[: len(taken)]
        return batch


def _nest(name: str, given: Any, rows: int) -> Any:
    """Wraps each array of a nest. A list of arrays is a nest, and any other list is an array."""
    if isinstance(given, Mapping):
        return {key: _nest(f"{name}[{key!r}]", value, rows) for key, value in given.items()}
    if (
        isinstance(given, list | tuple)
        and given
        and not np.isscalar(given[0])
        and (isinstance(given, tuple) or len(given) != rows)
    ):
        return tuple(_nest(f"{name}[{n}]", value, rows) for n, value in enumerate(given))
    column = Matrix(name, given)
    if len(column.array) != rows:
        raise OptionError(f"{name} has {len(column.array):,} entries, but x has {rows:,} rows.")
    return column


def _depths(labels: Any, num_classes: Any) -> list[int | None]:
    columns = tf.nest.flatten(labels)
    if (
        isinstance(num_classes, Mapping)
        and isinstance(labels, dict)
        and num_classes.keys() <= labels.keys()
    ):
        num_classes = {key: num_classes.get(key) for key in labels}
    depths = (
        tf.nest.flatten(num_classes)
        if tf.nest.is_nested(num_classes)
        else [num_classes] * len(columns)
    )
    if len(depths) != len(columns) or (
        isinstance(num_classes, Mapping) and num_classes.keys() != getattr(labels, "keys", set)()
    ):
        raise OptionError(f"num_classes is {num_classes!r}; give one number, or a nest like y.")
    for column, depth in zip(columns, depths, strict=True):
        if depth is not None:
            _check_classes(column.array, checks.whole_number("num_classes", depth))
    return list(depths)


def _check_classes(labels: np.ndarray, depth: int) -> None:
    for start in range(0, len(labels), 65_536):
        chunk = labels[start : start + 65_536]
        wrong = np.argwhere(~np.isin(chunk, np.arange(depth)))
        if len(wrong):
            raise OptionError(
                f"Row {start + wrong[0][0]:,} has the label {chunk[tuple(wrong[0])]}, but "
                f"num_classes is {depth}. Labels must be whole numbers from 0 to {depth - 1}."
            )


def _one_hot(labels: tf.Tensor, depth: int | None) -> tf.Tensor:
    if depth is None:
        return labels
    is_column = labels.shape.rank == 2 and labels.shape[1] == 1
    return tf.one_hot(tf.cast(labels[:, 0] if is_column else labels, tf.int32), depth)
