"""Reads shards front to back with TensorFlow ops, for when the index cannot be used."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.common.checks import KIB
from tfx_audio.common.errors import DatasetError, OptionError
from tfx_audio.data import collate, feed
from tfx_audio.data.batching import LENGTH, ReadSpec, dtype_of
from tfx_audio.data.order import Buckets, Order
from tfx_audio.features import pcm
from tfx_audio.records.decoder import AUDIO, BITS, SHAPE
from tfx_audio.records.description import Feature
from tfx_audio.records.shard_file import ShardFile
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage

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
        self._paths = [path for reader in readers for path in reader.paths]
        self._counts = [shard.records or 0 for reader in readers for shard in reader.shards()]
        self._buffer = int(np.clip(buffer_bytes // max(clips.row_bytes(), KIB), 1, _MOST_SHUFFLED))
        arrays = [name for name, feature in clips.stored.items() if feature.kind == "array"]
        if any(len({r.features[name].encoding for r in readers}) > 1 for name in arrays):
            raise DatasetError(
                "Some of the datasets store float16 and some do not. Read them apart."
            )
        schemes = tf.io.gfile.get_registered_schemes()
        foreign = [
            p for p in self._paths if files.is_remote(p) and p.partition("://")[0] not in schemes
        ]
        if foreign and only_ops:
            raise OptionError(
                f"TensorFlow has no file system for {foreign[0]}. Leave out reader='tensorflow'."
            )
        self._through_beam = bool(foreign)

    def batches(self, seed: Any, batching: int | Buckets, rate: int | None) -> tf.data.Dataset:
        """`seed` is an epoch's own as a tensor, or an integer to draw a new order for each pass."""
        order, is_fixed = self._order, isinstance(seed, tf.Tensor)
        shards = tf.data.Dataset.from_tensor_slices((self._paths, np.array(self._counts, np.int64)))
        if order.shuffle:
            shards = _shuffled(shards, len(self._paths), seed)
        records = shards.interleave(
            feed.plain(self._read), cycle_length=_OPEN_SHARDS if order.shuffle else 1
        )
        worker, workers = order.shard
        if workers > 1:
            records = records.shard(workers, worker).take(order.share(sum(self._counts)))

        def parse(number: tf.Tensor, record: tf.Tensor) -> dict[str, tf.Tensor]:
            if is_fixed:
                draw = tf.random.stateless_uniform([], [seed, number], 0, tf.int32.max, tf.int32)
            else:
                draw = tf.random.uniform([], 0, tf.int32.max, tf.int32, seed=seed)
            return self._row(record, draw)

        rows = records.enumerate().map(feed.plain(parse))
        if order.shuffle:
            rows = _shuffled(rows, self._buffer, seed)
        return self._batched(rows, batching, rate)

    def _batched(
        self, rows: tf.data.Dataset, batching: int | Buckets, rate: int | None
    ) -> tf.data.Dataset:
        drop = self._order.drop_remainder
        if isinstance(batching, Buckets):
            edges = [round(edge * (rate or 0)) + 1 for edge in batching.edges[:-1]]
            length = feed.plain(lambda row: tf.cast(row[LENGTH], tf.int32))
            return rows.bucket_by_sequence_length(
                length, edges, batching.sizes.tolist(), drop_remainder=drop
            )
        return rows.padded_batch(batching, drop_remainder=drop)

    def _read(self, path: tf.Tensor, count: tf.Tensor) -> tf.data.Dataset:
        if self._through_beam:
            records = tf.data.Dataset.from_generator(
                lambda name: map(bytes, ShardFile(Storage.of(), name.decode())),
                output_signature=tf.TensorSpec([], tf.string),
                args=[path],
            )
        else:
            compression = tf.where(tf.strings.regex_full_match(path, r"(?s).*\.gz"), "GZIP", "")
            records = tf.data.TFRecordDataset(path, compression, buffer_size=256 * KIB)
        # A shard cut between two records would read without an error.
        return records.apply(tf.data.experimental.assert_cardinality(count))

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
    if dtype == tf.string:
        spec[name] = tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True)
        return lambda parsed: parsed[name]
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
