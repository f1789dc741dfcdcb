"""Encodes values as the features of a record. `decoder` does the reverse."""

import functools
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xxhash

from tfx_audio.decoding import fingerprint
from tfx_audio.decoding.levels import Levels, measure
from tfx_audio.records import audio_encodings, wire
from tfx_audio.records.decoder import AUDIO, BITS, DTYPE, ENCODING, SHAPE, Row
from tfx_audio.records.description import Feature
from tfx_audio.records.shard_writer import EncodedRecord

CLIP_FEATURES = {
    "id": "string",
    "source": "string",
    "offset": "int64",
    "sample_rate": "int64",
    "num_samples": "int64",
    "channels": "int64",
    "source_sample_rate": "int64",
    "source_channels": "int64",
    "codec": "string",
    "rms": "float32",
    "peak": "float32",
    "clipped_fraction": "float32",
    "silent_fraction": "float32",
    "digest": "string",
}
# What `clip_record` finds out from the samples.
MEASURED = (*Levels._fields, "digest")


def type_entry(name: str, dtype: str) -> bytes:
    return scalar_entries(name + DTYPE, dtype)


def scalar_entries(name: str, value: str | int | float) -> bytes:
    if isinstance(value, float):
        return float_entries(name, value, "float")
    if isinstance(value, str) and (len(value) > 64 or name not in ("codec", "label")):
        return wire.text_entry(name, value)
    return _repeated_entry(name, value)


@functools.lru_cache(maxsize=1024)
def _repeated_entry(name: str, value: int | str) -> bytes:
    return (
        wire.text_entry(name, value) if isinstance(value, str) else wire.ints_entry(name, [value])
    )


def float_entries(name: str, value: float, dtype: str) -> bytes:
    """Stores a float where TFX can use it, and beside it the bits that float32 would lose."""
    entries = wire.float_entry(name, value)
    if value == value and struct.unpack("<f", entries[-4:])[0] != value:
        entries += wire.ints_entry(name + BITS, struct.unpack("<q", struct.pack("<d", value)))
    elif dtype == "float":
        return entries
    return entries + type_entry(name, dtype)


def list_entries(name: str, items: list[Any], dtype: str) -> bytes:
    """Stores a list as one of Example's own, which TFX reads as it stands."""
    entries = wire.ints_entry(name + SHAPE, [len(items)])
    if dtype == "string":
        return entries + wire.bytes_entry(name, map(str.encode, items)) + type_entry(name, "str")
    if dtype == "int64":
        return entries + wire.ints_entry(name, items) + type_entry(name, "int")
    bits = np.array(items, np.float64).view(np.int64).tolist()
    entries += wire.floats_entry(name, items) + wire.ints_entry(name + BITS, bits)
    return entries + type_entry(name, "float")


def clip_record(
    samples: np.ndarray,
    rate: int,
    encoding: str,
    features: Row,
    lists: Mapping[str, Feature],
    encoded: tuple[Sequence[bytes], Sequence[tuple[str, wire.Buffer]]] = ((), ()),
) -> EncodedRecord:
    """Encodes an ingested clip.

    `lists` describes those of its features that are lists. `encoded` has the entries and the
    arrays of any further ones.
    """
    audio, encoding = audio_encodings.encode(samples, rate, encoding)
    raw = audio_encodings.raw_bytes(samples) if encoding == audio_encodings.FLAC else audio
    row: Row = features | {
        "sample_rate": rate,
        "num_samples": len(samples),
        "channels": samples.shape[1],
    }
    entries = [_repeated_entry(AUDIO + ENCODING, encoding), *encoded[0]]
    entries += [
        list_entries(name, value, lists[name].dtype)
        if name in lists
        else scalar_entries(name, value)
        for name, value in row.items()
    ]
    levels = measure(samples, rate)
    row.update(zip(levels._fields, levels, strict=True))
    # The digest is of the samples, so it is the same whether or not they are compressed.
    row["digest"] = xxhash.xxh3_128_hexdigest(raw)
    entries += [
        *map(wire.float_entry, levels._fields, levels),
        wire.text_entry("digest", row["digest"]),
    ]
    pieces = wire.example(entries, [*encoded[1], (AUDIO, audio)])
    return EncodedRecord(
        pieces, len(audio), len(samples), row, fingerprint.of(samples, rate, row["digest"])
    )


def clip_features(
    columns: Mapping[str, Feature], encoding: str, longest: int, channels: set[int]
) -> dict[str, Feature]:
    """Describes the features of ingested clips, for dataset.json."""
    features = {name: Feature("scalar", dtype) for name, dtype in CLIP_FEATURES.items()} | {
        **columns
    }
    rank = 1 if channels == {1} else 2
    shape, largest = (None, None if len(channels) > 1 else max(channels)), (longest, max(channels))
    return features | {AUDIO: Feature("audio", "float32", shape[:rank], largest[:rank], encoding)}
