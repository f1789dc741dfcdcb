"""Encodes the rows given to `write`, so that `decoder` gives each value back as it was."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfx_audio.records import table, wire
from tfx_audio.records.clip_encoder import float_entries, scalar_entries, type_entry
from tfx_audio.records.decoder import AUDIO, COMPANIONS, ENCODING, ENCODINGS, SHAPE
from tfx_audio.records.description import Feature
from tfx_audio.records.shard_writer import EncodedRecord

_INT64 = range(-(2**63), 2**63)


class UnstorableError(Exception):
    """Says what is wrong with a value; the caller knows its row."""


def as_array(value: Any) -> np.ndarray:
    """Returns a tensor of TensorFlow, PyTorch or JAX, or nested lists, as an array."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if str(value.dtype) == "torch.bfloat16":
            import ml_dtypes

            return np.asarray(value.float().numpy(), ml_dtypes.bfloat16)
        value = value.numpy()
    return np.asarray(value)


class RowEncoder:
    """Encodes rows, and checks that each has the features of the first.

    Attributes:
        features: Describes the rows so far, for dataset.json.
    """

    def __init__(self, *, float16: bool) -> None:
        self._float16 = float16
        self.features: dict[str, Feature] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}

    def encode(self, row: Any) -> EncodedRecord:
        self.check_keys(row)
        entries, blobs, small = self.encode_values(row)
        last, largest = blobs[-1] if blobs else ("", b"")
        frames = (*self._shapes[last], 0)[0] if blobs else 0
        audio_bytes = len(largest) if last == AUDIO else 0
        return EncodedRecord(wire.example(entries, blobs), audio_bytes, frames, small)

    def encode_values(
        self, row: Mapping[str, Any]
    ) -> tuple[list[bytes], list[tuple[str, wire.Buffer]], dict[str, Any]]:
        """Returns the entries, the arrays with the audio or the largest last, and the table row."""
        entries: list[bytes] = []
        arrays: dict[str, np.ndarray] = {}
        for name, value in row.items():
            try:
                self._see(name, self.encode_value(name, value, entries, arrays))
            except (UnstorableError, UnicodeEncodeError) as error:
                raise UnstorableError(f"key {name!r}: {error}") from None
        by_size = sorted(arrays, key=lambda name: (name == AUDIO, arrays[name].nbytes))
        self._shapes = {name: array.shape for name, array in arrays.items()}
        small = {
            name: arrays.get(name, row[name])
            for name, feature in self.features.items()
            if name in row and table.is_column(name, feature)
        }
        blobs = [(name, arrays[name].reshape(-1).view(np.uint8).data) for name in by_size]
        return entries, list(blobs), small

    def check_keys(self, row: Any) -> None:
        if not isinstance(row, Mapping) or not row:
            found = "is empty" if isinstance(row, Mapping) else f"is a {type(row).__name__}"
            raise UnstorableError(f"it {found}. Yield dicts, such as {{'audio': samples}}.")
        if not self.features:
            for name in row:
                if not isinstance(name, str) or not name or name.endswith(COMPANIONS):
                    raise UnstorableError(
                        f"{name!r} cannot be a key. Use text that does not end in "
                        f"{', '.join(COMPANIONS)}."
                    )
        elif row.keys() != self.features.keys():
            odd = ", ".join(sorted(map(repr, row.keys() ^ self.features.keys())))
            raise UnstorableError(f"it differs from row 0 in {odd}. Give every row the same keys.")

    def _see(self, name: str, found: Feature) -> None:
        known = self.features.setdefault(name, found)
        if known.kind != found.kind or not known.is_like(found):
            raise UnstorableError(
                f"it is {found.dtype} {list(found.shape)}, but earlier rows have {known.dtype} "
                f"{list(known.shape)}. Give it one dtype and one number of axes."
            )
        if known != found:
            self.features[name] = known.widened(found)

    def encode_value(
        self, name: str, value: Any, entries: list[bytes], arrays: dict[str, np.ndarray]
    ) -> Feature:
        if type(value) is int and self.features.get(name) == Feature("scalar", "float64"):
            value = float(value) if float(value) == value else value
        if isinstance(value, str | bytes | int | float | np.bool_ | np.integer | np.floating):
            return Feature("scalar", _encode_scalar(name, value, entries))
        known = self.features[name].dtype if name in self.features else None
        if isinstance(value, list | tuple) and (
            isinstance(value[0], str | bytes) if value else known in ("string", "bytes")
        ):
            return _encode_texts(name, value, known, entries)
        try:
            array = as_array(value)
        except ValueError:
            raise UnstorableError(
                "its lists differ in length. Pad them, or use a key for each."
            ) from None
        if (
            array.dtype.kind in "USO"
            and array.ndim <= 1
            and isinstance(next(array.flat, None), str | bytes)
        ):
            return self.encode_value(name, array.tolist(), entries, arrays)
        if array.dtype.kind not in "biufc" and array.dtype.name != "bfloat16":
            raise UnstorableError(
                f"a {type(value).__name__} of this kind cannot be stored. Give numbers, text, "
                "bytes "
                "or an array of numbers."
            )
        if isinstance(value, list | tuple) and not array.size and known:
            array = array.astype(known)
        entries += [type_entry(name, array.dtype.name), wire.ints_entry(name + SHAPE, array.shape)]
        arrays[name] = self._stored(array)
        encoding = "float16" if arrays[name].itemsize < array.itemsize else None
        if encoding:
            entries.append(wire.text_entry(name + ENCODING, encoding))
        return Feature("array", array.dtype.name, array.shape, array.shape, encoding)

    def _stored(self, array: np.ndarray) -> np.ndarray:
        if not (self._float16 and array.dtype.kind == "f"):
            native = array.dtype.newbyteorder("=") if array.dtype.byteorder == ">" else None
            return np.asarray(array, native, order="C")
        try:
            with np.errstate(over="raise"):
                return np.asarray(array, np.float16, order="C")
        except FloatingPointError:
            raise UnstorableError(
                "it has values beyond float16's 65,504. Scale them, or leave out float16."
            ) from None


def _encode_scalar(name: str, value: Any, entries: list[bytes]) -> str:
    if (
        name.endswith(ENCODING)
        and (value.encode() if isinstance(value, str) else value) in ENCODINGS
    ):
        raise UnstorableError(f"{value!r} would be taken for a stated encoding. Rename the key.")
    if isinstance(value, str):
        # Bytes named "audio" with no type beside them would be read as ingested samples.
        entries += [scalar_entries(name, str(value)), type_entry(name, "str") * (name == AUDIO)]
        return "string"
    if isinstance(value, bytes):
        entries += [wire.bytes_entry(name, [value]), type_entry(name, "bytes")]
        return "bytes"
    dtype = value.dtype.name if isinstance(value, np.generic) else None
    if isinstance(value, float | np.floating):
        entries.append(float_entries(name, float(value), dtype or "float"))
        return dtype or "float64"
    if isinstance(value, bool):
        dtype = "bool"
    elif dtype is None and int(value) not in _INT64:
        raise UnstorableError(f"{value} does not fit in 64 bits. Store it as text.")
    entries += [wire.ints_entry(name, [int(value)]), type_entry(name, dtype) if dtype else b""]
    return dtype or "int64"


def _encode_texts(name: str, items: Any, known: str | None, entries: list[bytes]) -> Feature:
    kind = bytes if (isinstance(items[0], bytes) if items else known == "bytes") else str
    if not all(isinstance(item, kind) for item in items):
        raise UnstorableError("its list mixes text with other things. Use a key for each kind.")
    entries += [
        wire.bytes_entry(name, items if kind is bytes else (item.encode() for item in items)),
        type_entry(name, kind.__name__),
        wire.ints_entry(name + SHAPE, [len(items)]),
    ]
    return Feature("array", "bytes" if kind is bytes else "string", (len(items),), (len(items),))
