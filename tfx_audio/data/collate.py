"""Pads rows into batches, and infers the signature of rows that come with none."""

import dataclasses
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.common.errors import CorpusError, OptionError
from tfx_audio.records.batching.arrays import Arrays, padded
from tfx_audio.records.batching.read_spec import ReadSpec
from tfx_audio.records.row_encoder import as_array

_NARROWED = {"float64": np.float32, "complex128": np.complex64}


def narrowed(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Returns the dtype that Keras is given for this one. Text is `object`."""
    return np.dtype(
        object if dtype.kind in "USO" else _NARROWED.get(dtype.name, dtype.newbyteorder("="))
    )


def tensor_dtype(dtype: np.dtype[Any]) -> tf.DType:
    return tf.string if dtype.kind == "O" else tf.as_dtype(dtype)


def batch_specs(spec: ReadSpec, batch_size: int | None) -> dict[str, tf.TensorSpec]:
    return {
        name: tf.TensorSpec([batch_size, *shape], tensor_dtype(dtype))
        for name, (shape, dtype) in spec.shapes().items()
    }


def _leaves(row: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Dicts and tuples are structure; a list is an array. The order is tf.nest's."""
    if isinstance(row, Mapping):
        for key in sorted(row):
            yield from _leaves(row[key], f"{path}/{key}" if path else str(key))
    elif isinstance(row, tuple):
        for position, item in enumerate(row):
            yield from _leaves(item, f"{path}/{position}" if path else str(position))
    else:
        yield path, row


def _skeleton(row: Any) -> Any:
    if isinstance(row, Mapping):
        return {key: _skeleton(value) for key, value in row.items()}
    if isinstance(row, tuple):
        items = list(map(_skeleton, row))
        return type(row)(*items) if hasattr(row, "_fields") else tuple(items)
    return 0


@dataclasses.dataclass
class CopiedRow:
    """A row's own copy of its arrays, since a generator may fill the same buffer again."""

    number: int
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, number: int, row: Any) -> "CopiedRow":
        return cls(number, {key: _copy(number, key, value) for key, value in _leaves(row)})

    @property
    def nbytes(self) -> int:
        return sum(
            array.nbytes + (sum(map(len, array.flat)) if array.dtype.kind == "O" else 0) + 128
            for array in self.arrays.values()
        )


def _where(number: int, key: str) -> str:
    return f"Row {number:,}, key {key!r}" if key else f"Row {number:,}"


def _copy(number: int, key: str, value: Any) -> np.ndarray:
    try:
        array = np.array(value, object) if isinstance(value, str | bytes) else as_array(value)
    except ValueError:
        raise CorpusError(f"{_where(number, key)}: its lists differ in length. Pad them.") from None
    array = array.astype(narrowed(array.dtype))
    if array.dtype.kind in "mM" or (
        array.dtype.kind == "O" and not all(isinstance(item, str | bytes) for item in array.flat)
    ):
        raise CorpusError(
            f"{_where(number, key)}: a {type(value).__name__} cannot be a tensor. Give numbers, "
            "text or arrays."
        )
    if array.dtype.kind == "O":
        array.flat[:] = np.array(
            [i.encode() if isinstance(i, str) else i for i in array.flat], object
        )
    return array


class Signature:
    """What a sample of rows has in common. An axis on which they differ is padded.

    Args:
        example: A row as it was given, for its structure.
        rows: The sample.
        variable: Keys whose every axis may vary, whatever the sample shows; True for all keys.
    """

    def __init__(
        self, example: Any, rows: Sequence[CopiedRow], variable: Collection[str] | bool
    ) -> None:
        self._skeleton = _skeleton(example)
        first = rows[0].arrays
        named = (
            list(first)
            if variable is True
            else [variable]
            if isinstance(variable, str)
            else list(variable or ())
        )
        if unknown := [key for key in named if key not in first]:
            raise OptionError(f"variable names {unknown}, but the rows' keys are {list(first)}.")
        self._dtypes: dict[str, np.dtype[Any]] = {}
        self._shapes: dict[str, list[int | None]] = {}
        for key, array in first.items():
            alike = [
                r.arrays[key] for r in rows if key in r.arrays and r.arrays[key].ndim == array.ndim
            ]
            dtypes = [a.dtype for a in alike if a.size] or [array.dtype]
            numbers = [dtype for dtype in dtypes if dtype.kind != "O"]
            self._dtypes[key] = (
                dtypes[0] if dtypes[0].kind == "O" else narrowed(np.result_type(*set(numbers)))
            )
            self._shapes[key] = [
                None
                if key in named or len(set(sizes)) > 1 or (key, axis) == ("audio", 0)
                else sizes[0]
                for axis, sizes in enumerate(zip(*(a.shape for a in alike), strict=True))
            ]
        self._sampled = len(rows)
        self._pools = {key: Arrays() for key in first}
        for row in rows:
            self.check(row)

    def specs(self, batch_size: int | None) -> Any:
        flat = [
            tf.TensorSpec([batch_size, *self._shapes[key]], tensor_dtype(dtype))
            for key, dtype in self._dtypes.items()
        ]
        return tf.nest.pack_sequence_as(self._skeleton, flat)

    def check(self, row: CopiedRow) -> CopiedRow:
        if row.arrays.keys() != self._dtypes.keys():
            odd = ", ".join(sorted(map(repr, row.arrays.keys() ^ self._dtypes.keys())))
            raise CorpusError(
                f"Row {row.number:,} differs from the first in {odd}. Give every row the same keys."
            )
        for key, array in row.arrays.items():
            dtype, shape = self._dtypes[key], self._shapes[key]
            if array.ndim != len(shape) or not _fits(array, dtype):
                raise CorpusError(
                    f"{_where(row.number, key)}: it is {tensor_dtype(array.dtype).name} "
                    f"{list(array.shape)}, but earlier "
                    f"rows have {tensor_dtype(dtype).name} {shape}. Give it one dtype and one "
                    "number of axes."
                )
            if any(
                size not in (None, found) for size, found in zip(shape, array.shape, strict=True)
            ):
                raise CorpusError(
                    f"{_where(row.number, key)}: its shape is {list(array.shape)}, but the "
                    f"{self._sampled:,} rows sampled had {shape}. If it varies, pass "
                    f"variable=[{key!r}]."
                )
        return row

    def padded_bytes(self, rows: Sequence[CopiedRow]) -> int:
        """Returns the bytes that one row takes when padded to the largest of these."""
        arrays = sum(
            dtype.itemsize
            * math.prod(map(max, zip(*(row.arrays[key].shape for row in rows), strict=True)))
            for key, dtype in self._dtypes.items()
        )
        return max(arrays, *(row.nbytes for row in rows))

    def collate(self, rows: Sequence[CopiedRow]) -> list[np.ndarray]:
        return [
            padded([row.arrays[key] for row in rows], dtype, self._pools[key])
            for key, dtype in self._dtypes.items()
        ]


def _fits(array: np.ndarray, dtype: np.dtype[Any]) -> bool:
    if array.dtype == dtype or not array.size:
        return True
    if "O" in (array.dtype.kind, dtype.kind):
        return False
    return bool(np.can_cast(array.dtype, dtype) or (array.dtype.kind in "iu" and dtype.kind == "f"))
