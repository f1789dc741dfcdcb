"""Batches from shards that are read front to back, for when there is no random access."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.common.checks import KIB
from tfx_audio.common.errors import DatasetError, OptionError
from tfx_audio.data import collate, passes, shard_reading
from tfx_audio.data.batching import LENGTH, ReadSpec, dtype_of
from tfx_audio.data.order import Buckets, Order
from tfx_audio.features import pcm
from tfx_audio.records import layout
from tfx_audio.records.decoder import AUDIO, BITS, SHAPE, without_flac
from tfx_audio.records.description import Feature
from tfx_audio.records.split_reader import SplitReader

_OPEN_SHARDS = 4
_MOST_SHUFFLED = 100_000


class Stream:
    """The batches of one pass. The shuffle mixes the shards, and then a buffer of records."""

    def __init__(
        self,
        readers: list[SplitReader],
        clips: ReadSpec,
        order: Order,
        buffer_bytes: int,
        *,
        only_ops: bool,
    ) -> None:
        self._clips, self._order = clips, order
        self._readers, self._only_ops = readers, only_ops
        self._shards = [
            (reader, number) for reader in readers for number in range(len(reader.paths))
        ]
        self._buffer = int(np.clip(buffer_bytes // max(clips.row_bytes(), KIB), 1, _MOST_SHUFFLED))
        arrays = [name for name, feature in clips.stored.items() if feature.kind == "array"]
        if any(len({r.features[name].encoding for r in readers}) > 1 for name in arrays):
            raise DatasetError(
                "Some of the datasets store float16 and some do not. Read them apart."
            )
        for reader in readers if only_ops else ():
            root = reader.dataset.root
            if reader.has_flac and clips.has_audio:
                raise OptionError(
                    f"{root} stores FLAC, which TensorFlow has no op for. Leave out "
                    "reader='tensorflow', or ingest with encoding='pcm16'."
                )
            if (
                reader.is_remote
                and root.partition("://")[0] not in tf.io.gfile.get_registered_schemes()
            ):
                raise OptionError(
                    f"TensorFlow has no file system for {root}. Leave out reader='tensorflow'."
                )

    def batches(self, seed: Any, batching: int | Buckets, rate: int | None) -> tf.data.Dataset:
        """`seed` is an epoch's own as a tensor, or an integer to draw a new order for each pass."""
        order, is_fixed = self._order, isinstance(seed, tf.Tensor)
        shards = tf.data.Dataset.range(len(self._shards))
        if order.shuffle:
            shards = _shuffled(shards, len(self._shards), seed)
        records = shards.interleave(
            passes.plain(self._read), cycle_length=_OPEN_SHARDS if order.shuffle else 1
        )
        worker, workers = order.shard
        if workers > 1:
            records = records.shard(workers, worker).take(
                order.share(sum(r.count for r in self._readers))
            )

        def parse(number: tf.Tensor, record: tf.Tensor) -> dict[str, tf.Tensor]:
            if is_fixed:
                draw = tf.random.stateless_uniform([], [seed, number], 0, tf.int32.max, tf.int32)
            else:
                draw = tf.random.uniform([], 0, tf.int32.max, tf.int32, seed=seed)
            return self._row(record, draw)

        rows = records.enumerate().map(passes.plain(parse))
        if order.shuffle:
            rows = _shuffled(rows, self._buffer, seed)
        return self._batched(rows, batching, rate)

    def _batched(
        self, rows: tf.data.Dataset, batching: int | Buckets, rate: int | None
    ) -> tf.data.Dataset:
        drop = self._order.drop_remainder
        if isinstance(batching, Buckets):
            edges = [round(edge * (rate or 0)) + 1 for edge in batching.edges[:-1]]
            length = passes.plain(lambda row: tf.cast(row[LENGTH], tf.int32))
            return rows.bucket_by_sequence_length(
                length, edges, batching.sizes.tolist(), drop_remainder=drop
            )
        return rows.padded_batch(batching, drop_remainder=drop)

    def _read(self, shard: tf.Tensor) -> tf.data.Dataset:
        if not self._only_ops:
            return shard_reading.through_python(self._checked_records, shard)
        columns = zip(*itertools.starmap(_shard_facts, self._shards), strict=True)
        path, count, description, pattern = (tf.gather(list(column), shard) for column in columns)
        is_same = tf.strings.regex_full_match(tf.io.read_file(description), pattern)
        message = [description, "has changed: the dataset was overwritten while it was being read."]
        with tf.control_dependencies([tf.Assert(is_same, message)]):
            return shard_reading.with_ops(tf.identity(path), tf.cast(count, tf.int64))

    def _checked_records(self, shard: int) -> Iterator[bytes | memoryview]:
        reader, number = self._shards[shard]
        records = reader.read_shard(number)
        return map(without_flac, records) if reader.has_flac and self._clips.has_audio else records

    def _row(self, record: tf.Tensor, draw: tf.Tensor) -> dict[str, tf.Tensor]:
        clips = self._clips
        spec: dict[str, Any] = {}
        decoders = {name: _decoder(name, feature, spec) for name, feature in clips.stored.items()}
        parsed = tf.io.parse_single_example(record, spec)
        row = {name: decode(parsed) for name, decode in decoders.items()}
        if clips.has_audio:
            audio = row[AUDIO]
            if clips.crop:
                spare = tf.maximum(tf.shape(audio)[0] - clips.crop, 0)
                start = draw % (spare + 1) if clips.random_crop else 0
                # Gathered, because a slice would keep the whole clip alive in the shuffle buffer.
                audio = tf.gather(audio, start + tf.range(tf.shape(audio)[0] - spare))
            row[LENGTH] = tf.shape(audio, tf.int64)[0]
            missing = tf.maximum((clips.pad_to or 0) - tf.shape(audio)[0], 0)
            row[AUDIO] = tf.pad(
                audio, [[0, missing]] + [[0, 0]] * (len(clips.stored[AUDIO].shape) - 1)
            )
        return {
            name: tf.ensure_shape(row[name], s.shape[1:]) for name, s in clips.specs(None).items()
        }


def _shard_facts(reader: SplitReader, number: int) -> tuple[str, int, str, str]:
    """Returns a shard's path and count, then its description's path and a pattern that it fits."""
    dataset, split = reader.dataset, reader.dataset.split(reader.split)
    description = dataset.path(layout.DESCRIPTION)
    pattern = rf'(?s).*"index_crc32c":\s*{split.index_crc32c}\D.*'
    return reader.paths[number], split.shards[number].records, description, pattern


def _shuffled(dataset: tf.data.Dataset, buffer: int, seed: Any) -> tf.data.Dataset:
    if not isinstance(seed, tf.Tensor):
        return dataset.shuffle(buffer, seed)
    # Dataset.shuffle cannot take a tensor for a seed once a global seed is set.
    specs = tf.nest.flatten(dataset.element_spec)
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(dataset),
        buffer_size=buffer,
        seed=seed,
        seed2=1,
        output_types=[spec.dtype for spec in specs],
        output_shapes=[spec.shape for spec in specs],
        reshuffle_each_iteration=False,
    )
    return tf.data.experimental.from_variant(variant, dataset.element_spec)


def _decoder(name: str, feature: Feature, spec: dict[str, Any]) -> Callable[[Any], tf.Tensor]:
    """Adds what a feature needs to a parsing spec, and returns the step that follows parsing."""
    dtype, rank = collate.tensor_dtype(dtype_of(feature)), len(feature.shape)
    if feature.kind == "scalar":
        stored = tf.string if dtype == tf.string else tf.float32 if dtype.is_floating else tf.int64
        spec[name] = tf.io.FixedLenFeature([], stored)
        if dtype != tf.float64:
            return lambda parsed: parsed[name] if dtype == stored else tf.cast(parsed[name], dtype)
        spec[name + BITS] = tf.io.FixedLenFeature([], tf.int64, 0)
        return lambda parsed: tf.where(
            parsed[name + BITS] != 0,
            tf.bitcast(parsed[name + BITS], dtype),
            tf.cast(parsed[name], dtype),
        )
    if dtype == tf.string or feature.kind == "list":
        key, kind = (name + BITS, tf.int64) if dtype == tf.float64 else (name, dtype)
        spec[key] = tf.io.FixedLenSequenceFeature([], kind, allow_missing=True)
        return lambda parsed: parsed[key] if kind == dtype else tf.bitcast(parsed[key], dtype)
    spec[name] = tf.io.FixedLenFeature([], tf.string)
    if feature.kind == AUDIO:
        spec |= dict.fromkeys((LENGTH, "channels"), tf.io.FixedLenFeature([], tf.int64))
        return lambda parsed: tf.reshape(
            pcm.decode(parsed[name], parsed[LENGTH] * parsed["channels"]),
            [parsed[LENGTH], parsed["channels"]][:rank],
        )
    raw = tf.float16 if feature.encoding == "float16" else dtype
    if rank:
        spec[name + SHAPE] = tf.io.FixedLenFeature([rank], tf.int64)
    return lambda parsed: tf.reshape(
        tf.cast(tf.io.decode_raw(parsed[name], raw), dtype), parsed[name + SHAPE] if rank else []
    )
