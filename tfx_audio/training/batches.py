"""Feeds the model from examples, whether or not Transform materialised them."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from tfx_audio.common.errors import DatasetError
from tfx_audio.data import shard_reading
from tfx_audio.data.feed import fixed_buffers
from tfx_audio.preprocessing.default import FEATURES, LABEL
from tfx_audio.records import layout
from tfx_audio.records.decoder import AUDIO
from tfx_audio.records.shard_file import ShardFile
from tfx_audio.records.split_reader import shards_in
from tfx_audio.storage import files

# Each new shape costs the convolution kernels a cached plan, so lengths are rounded up.
_LENGTH_STEP = 16


class Examples:
    """The examples that match some file patterns, as Transform's output."""

    def __init__(self, patterns: Sequence[str], transform: tft.TFTransformOutput) -> None:
        self._shards = [shard for pattern in patterns for shard in _shards(pattern)]
        self._transform = transform
        first = next(iter(self._in_order()), None) if self._shards else None
        if first is None:
            raise DatasetError(f"There are no examples in {', '.join(patterns)}. Add some clips.")
        stored = tf.train.Example.FromString(first.numpy()).features.feature
        is_raw = AUDIO in stored and not any(name.startswith(FEATURES) for name in stored)
        self._layer = transform.transform_features_layer() if is_raw else None
        self.first = self._transformed(first)

    def count(self) -> int:
        return int(self._in_order().reduce(tf.constant(0, tf.int64), lambda n, _: n + 1))

    def batches(
        self, *, batch_size: int, crop_frames: int, memory: int, seed: int, training: bool
    ) -> tf.data.Dataset:
        """Returns (inputs, label) batches, each clip cut to at most `crop_frames` frames.

        For training they are shuffled, cropped at random and endless. Otherwise they come once,
        cropped in the middle.
        """
        paths = tf.data.Dataset.range(len(self._shards))
        if training:
            paths = paths.shuffle(len(self._shards), seed).repeat()
        crop_bytes = crop_frames * self.first[FEATURES].shape[-1] * 4

        def crop(number: tf.Tensor, record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            example = self._transformed(record)
            frames = example[FEATURES].flat_values
            spare = tf.maximum(tf.shape(frames)[0] - crop_frames, 0)
            start = spare // 2
            if training:
                start = tf.random.stateless_uniform([], [seed, number], 0, spare + 1, tf.int32)
            # Gathered, because a slice would keep the whole clip alive in the shuffle buffer.
            kept = tf.range(start, start + tf.shape(frames)[0] - spare)
            return tf.gather(frames, kept), tf.reshape(example[LABEL], [])

        records = paths.interleave(self._read, cycle_length=min(4, len(self._shards)))
        clips = records.enumerate().map(crop).filter(lambda _, label: label >= 0)
        if training:
            clips = clips.shuffle(max(1, min(10_000, memory // 4 // crop_bytes)), seed)
        batches = clips.map(lambda x, y: (x, tf.shape(x)[0], y)).padded_batch(batch_size)
        batches = batches.map(lambda x, lengths, y: (model_inputs(x, lengths), y)).prefetch(2)
        return batches.with_options(fixed_buffers())

    def _in_order(self) -> tf.data.Dataset:
        return tf.data.Dataset.range(len(self._shards)).flat_map(self._read)

    def _read(self, number: tf.Tensor) -> tf.data.Dataset:
        shards = self._shards
        if any(shard.records is not None for shard in shards):
            return shard_reading.through_python(lambda n: shards[n].for_tensorflow(), number)
        return shard_reading.with_ops(tf.gather([shard.path for shard in shards], number))

    def _transformed(self, record: tf.Tensor) -> dict[str, Any]:
        if self._layer is None:
            return dict(tf.io.parse_example([record], self._transform.transformed_feature_spec()))
        return dict(self._layer(tf.io.parse_example([record], self._transform.raw_feature_spec())))


def _shards(pattern: str) -> list[ShardFile]:
    """A split of ours is listed by its description, and anything else by TensorFlow's glob."""
    storage = files.Storage.of()
    folder = pattern.removesuffix("/*")
    has_description = tf.io.gfile.exists(files.join(folder.rpartition("/")[0], layout.DESCRIPTION))
    if folder != pattern and has_description:
        return shards_in(storage, folder)
    return [ShardFile(storage, path) for path in sorted(tf.io.gfile.glob(pattern))]


def model_inputs(padded: tf.Tensor, lengths: tf.Tensor) -> dict[str, tf.Tensor]:
    """Returns the model's inputs from [batch, frames, width] and each clip's frame count."""
    padded = tf.pad(padded, [[0, 0], [0, -tf.shape(padded)[1] % _LENGTH_STEP], [0, 0]])
    mask = tf.sequence_mask(lengths, tf.shape(padded)[1], tf.float32)
    return {FEATURES: padded, "mask": mask[..., None]}
