"""Encodes the rows that `Records` gave of ingested clips, so that they are clips again."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfx_audio.records import events
from tfx_audio.records.audio_encodings import FLOAT32, PCM16
from tfx_audio.records.clip_encoder import CLIP_FEATURES, MEASURED, clip_record, list_entries
from tfx_audio.records.decoder import AUDIO
from tfx_audio.records.description import Feature
from tfx_audio.records.row_encoder import RowEncoder, UnstorableError, as_array
from tfx_audio.records.shard_writer import EncodedRecord

DERIVED = (AUDIO, "sample_rate", "num_samples", "channels", *MEASURED)
_LONGEST_LIST = 64


def is_clip(row: Any) -> bool:
    """Says whether a row has all that ingest stores, and float audio."""
    if not (isinstance(row, Mapping) and row.keys() >= {AUDIO, *CLIP_FEATURES}):
        return False
    audio = as_array(row[AUDIO])
    # With any other second axis, it has become something else, such as a spectrogram.
    return audio.dtype.kind == "f" and (audio.ndim == 1 or audio.shape[1:] == (row["channels"],))


class ClipRowEncoder(RowEncoder):
    """Audio is PCM16 where that loses nothing, and float32 elsewhere. It is measured again."""

    def encode(self, row: Any) -> EncodedRecord:
        self.check_keys(row)
        audio, rate = as_array(row[AUDIO]), row["sample_rate"]
        if not (is_clip(row) and audio.size and isinstance(rate, int | np.integer) and rate > 0):
            raise UnstorableError(
                "it has an ingested clip's keys, but not its audio. Give floats of [time] or "
                "[time, channels], at least one, and a whole sample_rate."
            )
        samples, encoding = _narrowest(audio.reshape(len(audio), -1))
        others = {name: value for name, value in row.items() if name not in DERIVED}
        entries, blobs, small = self.encode_values(others)
        clip = clip_record(samples, int(rate), encoding, {}, {}, (entries, blobs))
        for name in DERIVED[1:]:
            self.features.setdefault(name, Feature("scalar", CLIP_FEATURES[name]))
        self._see_audio(audio.shape, encoding)
        return clip._replace(row=small | dict(clip.row))

    def encode_value(
        self, name: str, value: Any, entries: list[bytes], arrays: dict[str, np.ndarray]
    ) -> Feature:
        """Stores a list as ingest does."""
        known = self.features.get(name)
        dtype = _list_dtype(value, known.dtype if known else "string")
        is_short = dtype and (dtype == "string" or len(value) <= _LONGEST_LIST)
        if not dtype or not (
            known.kind == "list" if known else is_short or name in events.FEATURES
        ):
            return super().encode_value(name, value, entries, arrays)
        items = value.tolist() if isinstance(value, np.ndarray) else list(value)
        entries.append(list_entries(name, items, dtype))
        return Feature("list", dtype, (None,), (len(items),))

    def _see_audio(self, shape: tuple[int, ...], encoding: str) -> None:
        # A mono clip is [time] even in a dataset that keeps channels.
        shape = shape[:1] if shape[1:] == (1,) else shape
        found = Feature("audio", "float32", (None, *shape[1:]), shape, encoding)
        known = self.features.get(AUDIO, found)
        if len(known.shape) != len(found.shape):
            known, found = map(_with_channels, (known, found))
        stated = encoding if encoding == known.encoding else None
        self.features[AUDIO] = dataclasses.replace(known.widened(found), encoding=stated)


def _narrowest(audio: np.ndarray) -> tuple[np.ndarray, str]:
    scaled = audio.astype(np.float64) * 32768
    with np.errstate(invalid="ignore"):
        whole = scaled.astype(np.int16)
    return (whole, PCM16) if np.array_equal(whole, scaled) else (audio.astype("<f4"), FLOAT32)


def _with_channels(audio: Feature) -> Feature:
    return dataclasses.replace(audio, shape=(*audio.shape, 1)[:2], largest=(*audio.largest, 1)[:2])


def _list_dtype(value: Any, if_empty: str) -> str | None:
    if isinstance(value, np.ndarray):
        is_flat = value.ndim == 1 and value.dtype in (np.int64, np.float64)
        return value.dtype.name if is_flat else None
    if not isinstance(value, list):
        return None
    kinds = set(map(type, value))
    for dtype, fitting in (("string", {str}), ("int64", {int}), ("float64", {int, float})):
        if kinds and kinds <= fitting:
            return dtype
    return None if kinds else if_empty
