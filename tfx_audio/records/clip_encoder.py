"""Encodes values as the features of a record. `rows` does the reverse."""

import functools
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from tfx_audio.decoding.levels import Levels, measure
from tfx_audio.records import wire
from tfx_audio.records.decoder import AUDIO, BITS, DTYPE
from tfx_audio.records.description import Feature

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


def type_entry(name: str, dtype: str) -> bytes:
    return scalar_entries(name + DTYPE, dtype)


def scalar_entries(name: str, value: str | int | float) -> bytes:
    if isinstance(value, float):
        return float_entries(name, value, "float")
    return wire.text_entry(name, value) if isinstance(value, str) else _int_entry(name, value)


@functools.lru_cache(maxsize=1024)
def _int_entry(name: str, value: int) -> bytes:
    return wire.ints_entry(name, [value])


def float_entries(name: str, value: float, dtype: str) -> bytes:
    """Stores a float where TFX can use it, and beside it the bits that float32 would lose."""
    entries = wire.float_entry(name, value)
    if value == value and struct.unpack("<f", entries[-4:])[0] != value:
        entries += wire.ints_entry(name + BITS, struct.unpack("<q", struct.pack("<d", value)))
    elif dtype == "float":
        return entries
    return entries + type_entry(name, dtype)


def clip_record(
    samples: np.ndarray, rate: int, features: Mapping[str, Any]
) -> tuple[list[wire.Buffer], Levels]:
    """Returns an ingested clip's record, in pieces, and the levels that it stores."""
    audio = np.ascontiguousarray(samples).reshape(-1).view(np.uint8).data
    levels = measure(samples, rate)
    entries = [scalar_entries(name, value) for name, value in features.items()]
    entries += [
        scalar_entries("sample_rate", rate),
        scalar_entries("num_samples", samples.shape[0]),
        scalar_entries("channels", samples.shape[1]),
        *map(wire.float_entry, levels._fields, levels),
        wire.text_entry("digest", xxhash.xxh3_128_hexdigest(audio)),
    ]
    return wire.example(entries, [(AUDIO, audio)]), levels


def clip_features(
    columns: Mapping[str, str], encoding: str, longest: int, channels: set[int]
) -> dict[str, Feature]:
    """Describes the features of ingested clips, for dataset.json."""
    features = {
        name: Feature("scalar", "float64" if dtype == "float" else dtype)
        for name, dtype in {**CLIP_FEATURES, **columns}.items()
    }
    rank = 1 if channels == {1} else 2
    shape, largest = (None, None if len(channels) > 1 else max(channels)), (longest, max(channels))
    return features | {AUDIO: Feature("audio", "float32", shape[:rank], largest[:rank], encoding)}
