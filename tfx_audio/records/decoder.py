"""Turns a record's bytes back into the dict that was stored."""

import functools
import math
import struct
from collections.abc import Collection
from typing import Any

import numpy as np

from tfx_audio.common.errors import DatasetError
from tfx_audio.records import wire

Row = dict[str, Any]

AUDIO = "audio"
# A feature that Example's three types cannot describe has these companions.
DTYPE, SHAPE, BITS = "__dtype", "__shape", "__bits"
COMPANIONS = (DTYPE, SHAPE, BITS)
PCM16_SCALE = np.float32(1 / 32768)
_ANY_SIZE = frozenset(range(256))


def decode_record(serialized: Any) -> Row:
    """Returns the features of one record as a dict.

    Ingested `audio` is float32 in [-1, 1], shaped [time], or [time, channels] if channels were
    kept. Text is `str`. What was given to `write` has the dtype and shape that it had. Arrays
    that need no conversion are views of `serialized`, so they are read-only if it is.

    Args:
        serialized: A serialized tf.train.Example: bytes, any buffer, or an eager string tensor.
    """
    if hasattr(serialized, "numpy"):
        serialized = serialized.numpy()
    try:
        return decode(memoryview(serialized))
    except (IndexError, KeyError, ValueError, struct.error) as error:
        raise DatasetError(
            f"These {len(serialized):,} bytes are not a record ({error}). Pass one serialized "
            "tf.train.Example, without its TFRecord framing."
        ) from None


def decode(record: memoryview, wanted: Collection[str] | None = None, *, scale: bool = True) -> Row:
    """Decodes the `wanted` features. Without `scale`, PCM16 audio stays an int16 view."""
    row, companions = _split(record, _ANY_SIZE if wanted is None else _key_sizes(*wanted))
    audio = row.get(AUDIO)
    if (
        isinstance(audio, bytes | memoryview)
        and AUDIO + DTYPE not in companions
        and "num_samples" in row
        and (wanted is None or AUDIO in wanted)
    ):
        row[AUDIO] = _samples(audio, row["num_samples"], row.get("channels", 1), scale)
    if wanted is not None:
        row = {name: row[name] for name in wanted}
    for name, value in row.items():
        dtype = companions.get(name + DTYPE) if companions else None
        if dtype is not None:
            row[name] = _restore(name, value, dtype, companions)
        elif type(value) is bytes or type(value) is memoryview:
            row[name] = _text(value)
        elif type(value) is tuple:
            row[name] = [v if isinstance(v, int | float) else _text(v) for v in value]
    return row


@functools.lru_cache(maxsize=64)
def _key_sizes(*wanted: str) -> frozenset[int]:
    """Returns the lengths of the keys that decoding these features can need."""
    keys = [name + suffix for name in wanted for suffix in ("", *COMPANIONS)]
    return frozenset(len(key.encode()) for key in (*keys, "num_samples", "channels"))


def _split(record: memoryview, key_sizes: frozenset[int]) -> tuple[Row, Row]:
    """Returns the undecoded features, and apart from them their companions."""
    row: Row = {}
    companions: Row = {}
    for entry in wire.entries(record, key_sizes):
        name, value, is_companion = _short_entry(entry) if type(entry) is bytes else _entry(entry)
        (companions if is_companion else row)[name] = value
    return row, companions


def _entry(entry: wire.Buffer) -> tuple[str, Any, bool]:
    key_at = wire.read_varint(entry, 1)[1]
    known = _blob_layout(bytes(entry[: key_at + 2 + entry[key_at + 1]]), len(entry))
    is_blob = known and entry[: len(known[1])] == known[1]
    name, value = (known[0], entry[len(known[1]) :]) if known and is_blob else _parse(entry)
    is_companion = name.endswith(COMPANIONS)
    return name, bytes(value) if is_companion and type(value) is memoryview else value, is_companion


# Most short features repeat from record to record, so they are parsed once.
_short_entry = functools.lru_cache(maxsize=2048)(_entry)


@functools.lru_cache(maxsize=256)
def _blob_layout(start: bytes, size: int) -> tuple[str, bytes] | None:
    """Returns the name and head that an entry of this start and size has if it is one blob."""
    name = start[wire.read_varint(start, 1)[1] + 2 :].decode(errors="replace")
    value_size = size - len(wire.blob_head(name, size))
    head = wire.blob_head(name, max(value_size, 0))
    return (name, head) if len(head) + value_size == size else None


def _parse(entry: wire.Buffer) -> tuple[str, Any]:
    name, kind, content = wire.parse_entry(entry)
    items = wire.parse_values(kind, content)
    return name, items[0] if len(items) == 1 and not name.endswith(SHAPE) else tuple(items)


def _text(value: wire.Buffer) -> str | bytes:
    try:
        return str(value, "utf-8")
    except UnicodeDecodeError:
        return bytes(value)


def _samples(audio: wire.Buffer, num_samples: int, channels: int, scale: bool) -> np.ndarray:
    # The encoding follows from the size, so a record explains itself without its dataset.
    count = num_samples * channels
    if len(audio) not in (2 * count, 4 * count):
        raise ValueError(f"audio has {len(audio):,} bytes for {count:,} samples")
    samples = np.frombuffer(audio, "<i2" if len(audio) == 2 * count else "<f4")
    if scale and samples.itemsize == 2:
        samples = np.multiply(samples, PCM16_SCALE, dtype=np.float32)
    return samples if channels == 1 else samples.reshape(num_samples, channels)


@functools.lru_cache(maxsize=64)
def numpy_dtype(name: bytes) -> np.dtype[Any]:
    if name == b"bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name.decode())


def _restore(name: str, value: Any, dtype: bytes, companions: Row) -> Any:
    shape = companions.get(name + SHAPE)
    if dtype in (b"str", b"bytes"):
        convert = _text if dtype == b"str" else bytes
        if shape is None:
            return convert(value)
        return [convert(item) for item in (value if type(value) is tuple else [value])]
    if shape is not None:
        form = numpy_dtype(dtype)
        if len(value) != math.prod(shape) * form.itemsize:
            return np.frombuffer(value, np.float16).reshape(shape).astype(form)
        array: np.ndarray = np.ndarray(shape, form, value)
        return array if array.flags.aligned else array.copy()
    if name + BITS in companions:
        value = struct.unpack("<d", struct.pack("<q", companions[name + BITS]))[0]
    if dtype == b"float":
        return value
    if dtype == b"uint64":
        value %= 2**64
    return bool(value) if dtype == b"bool" else numpy_dtype(dtype).type(value)
