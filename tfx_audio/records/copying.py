"""Copies a view's records into staged splits, without decoding their audio."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from tfx_audio.common import progress
from tfx_audio.common.errors import DatasetError
from tfx_audio.records import decoder, fingerprints, table, wire
from tfx_audio.records.audio_encodings import FLAC
from tfx_audio.records.clip_encoder import list_entries, scalar_entries, type_entry
from tfx_audio.records.decoder import AUDIO, COMPANIONS, ENCODING, Row
from tfx_audio.records.description import Contents, Feature, Split
from tfx_audio.records.parts import join_parts
from tfx_audio.records.publish import Publisher
from tfx_audio.records.shard_writer import EncodedRecord, ShardWriter
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.records.views import View

# Ingested audio cannot be read without these.
_AUDIO_FORM = ("sample_rate", "num_samples", "channels")


def stage(
    view: View,
    destinations: Iterable[str | None],
    publisher: Publisher,
    *,
    shard_bytes: int,
    compression: str | None,
    change: Callable[[memoryview, Mapping[str, Feature]], EncodedRecord] | None = None,
) -> dict[str, Split]:
    """Writes each record to its split in `destinations`, as it is or through `change`.

    One whose split is None is left out.
    """
    features = _features(view)
    copier = _Copier(features)
    splits: dict[str, tuple[ShardWriter, _Seen]] = {}
    storage, staging = publisher.storage, publisher.staging
    with contextlib.ExitStack() as stack:
        pairs = zip(destinations, view.stored_records(), strict=False)
        for position, (split, (reader, number, record, added)) in enumerate(pairs):
            progress.report("Copying", position, view.count)
            if split is None:
                continue
            if split not in splits:
                writer = ShardWriter(
                    storage, staging, split, 0, shard_bytes=shard_bytes, compression=compression
                )
                splits[split] = stack.enter_context(writer), _Seen(features)
            writer, seen = splits[split]
            frames, seconds = reader.entry(number)[4:6]
            copy = copier(reader, record, added, frames)
            if change:
                copy = change(memoryview(b"".join(copy.pieces)), features)
            elif AUDIO in features and fingerprints.are_stored(reader):
                stored = fingerprints.of_split(reader).take(slice(number, number + 1))
                copy = copy._replace(fingerprint=stored.tobytes())
            rate = seen.add(copy)
            writer.add(copy, (seconds or frames / rate) if rate else 0.0)
            publisher.lock.check()
            writer.keep()
        return {
            name: join_parts(storage, staging, name, [writer.finish()], seen.contents())
            for name, (writer, seen) in splits.items()
        }


def value_entries(name: str, value: Any, feature: Feature) -> bytes:
    """Encodes the value of an added column."""
    if feature.shape:
        items = value.tolist() if isinstance(value, np.ndarray) else value
        return list_entries(name, items, feature.dtype)
    if feature.dtype == "bool":
        return wire.ints_entry(name, [int(value)]) + type_entry(name, "bool")
    return scalar_entries(name, value)


def _features(view: View) -> dict[str, Feature]:
    """Describes the copies. Readers rely on a split having one form for each feature."""
    features = view.features
    if AUDIO in features and features[AUDIO].kind == AUDIO:
        features = {name: view.feature(name) for name in _AUDIO_FORM} | features
    for name, feature in features.items():
        forms = {(f.kind, f.encoding) for f in view.stored_forms(name)}
        if {kind for kind, _ in forms} == {AUDIO} and len(forms) > 1:
            encoding = FLAC if (AUDIO, FLAC) in forms else None
            features[name] = dataclasses.replace(feature, encoding=encoding)
        elif len(forms) > 1 and feature.dtype != "string":
            raise DatasetError(
                f"Feature {name!r} is stored in different forms in {view.place}, which one split "
                "cannot mix. Save them apart, or leave it out with select."
            )
    return features


class _Copier:
    """Gives a stored record the features of a view. Its audio stays last, and is not touched."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._features, self._small = features, table.columns(features)
        self._has_audio = AUDIO in features and bool(features[AUDIO].shape)

    def __call__(
        self, reader: SplitReader, record: memoryview, added: Row, frames: int
    ) -> EncodedRecord:
        features = self._features
        new = [value_entries(n, value, features[n]) for n, value in added.items() if n in features]
        dropped = (reader.features.keys() - features.keys()) | added.keys()
        if self._has_audio and reader.lacks_stated_encoding:
            new.insert(0, scalar_entries(AUDIO + ENCODING, reader.features[AUDIO].encoding or ""))
        if new or dropped:
            record = memoryview(_patched(record, dropped, new))
        audio_bytes = decoder.audio_bytes(record) if self._has_audio else 0
        return EncodedRecord([record], audio_bytes, frames, decoder.decode(record, self._small))


def _patched(record: memoryview, dropped: Collection[str], new: list[bytes]) -> bytes:
    keys = {name + ending for name in dropped for ending in ("", *COMPANIONS, ENCODING)}
    kept = [entry for entry in wire.entries(record) if wire.parse_entry(entry)[0] not in keys]
    # The largest array stays last.
    at = max(len(kept) - 1, 0)
    return bytes(wire.example([*kept[:at], *new, *kept[at:]])[0])


class _Seen:
    """What the copies in one split hold."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._contents, self._longest = Contents(features=dict(features)), 0
        self._audio = features.get(AUDIO)

    def add(self, copy: EncodedRecord) -> float | None:
        """Returns the rate of the copy's audio, if it has one."""
        self._longest = max(self._longest, copy.frames)
        return self._contents.add_row(copy.row, has_audio=bool(self._audio))

    def contents(self) -> Contents:
        if (audio := self._audio) and audio.shape[:1] == (None,):
            largest = (self._longest, *audio.largest[1:])
            self._contents.features[AUDIO] = dataclasses.replace(audio, largest=largest)
        return self._contents
