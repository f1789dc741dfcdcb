"""Tells a reader of whole shards which records a view takes, and what it adds to them."""

import dataclasses
import itertools
import zlib
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf

from tfx_audio.data.passes import plain
from tfx_audio.records import wire
from tfx_audio.records.batching.grouping import grouped
from tfx_audio.records.columns import python_values
from tfx_audio.records.copying import value_entries
from tfx_audio.records.description import Feature
from tfx_audio.records.views import View


class ViewPatches:
    """For each shard: how often each record is taken, and an Example of added features for each.

    Attributes:
        features: Describes those that the patches hold.
        counts: How many records the view takes from each shard, numbered across its readers.
    """

    def __init__(self, view: View, wanted: Mapping[str, Feature]) -> None:
        self._view = view
        self.features = {
            name: dataclasses.replace(feature, kind="list" if feature.shape else "scalar")
            for name, feature in wanted.items()
            if name in view.added
        }
        for name in self.features:
            view.require_column(name)
        self._spans = [span for r in view.readers for span in itertools.pairwise(r.firsts)]
        self.counts, self._members = grouped(self._by_shard(), 2)
        self._starts = np.cumsum(self.counts) - self.counts

    def packed(self, shard: int) -> bytes:
        """Returns a shard's patches as `applied` takes them."""
        positions, numbers = self._members[:, self._starts[shard] :][:, : self.counts[shard]]
        positions = positions[np.argsort(numbers, kind="stable")]
        first, end = self._spans[shard]
        repeats = np.bincount(numbers - first, minlength=end - first)
        entries = [
            [
                value_entries(name, v, feature)
                for v in python_values(self._view.take(name, positions))
            ]
            for name, feature in self.features.items()
        ]
        patches = [bytes(wire.example(row)[0]) for row in zip(*entries, strict=True)]
        parts = np.array([repeats.astype("<i8").tobytes(), *patches], object)
        return zlib.compress(tf.make_tensor_proto(parts).SerializeToString(), 1)

    def applied(self, records: tf.data.Dataset, packed: tf.Tensor) -> tf.data.Dataset:
        """Returns pairs of a record and its patch, given a shard's records."""
        parts = tf.io.parse_tensor(tf.io.decode_compressed(packed, "ZLIB"), tf.string)
        parts = tf.ensure_shape(parts, [None])
        repeats = tf.io.decode_raw(parts[0], tf.int64)
        taken = records.enumerate().map(plain(lambda n, record: tf.fill([repeats[n]], record)))
        if not self.features:
            return taken.unbatch().map(plain(lambda record: (record, "")))
        patches = tf.data.Dataset.from_tensor_slices(parts[1:])
        return tf.data.Dataset.zip((taken.unbatch(), patches))

    def _by_shard(self) -> Iterator[np.ndarray]:
        readers = self._view.readers
        before = np.cumsum([0, *(reader.count for reader in readers)])
        firsts = np.concatenate(
            [n + np.array(r.firsts[:-1]) for n, r in zip(before, readers, strict=False)]
        )
        for positions in self._view.chunks(for_table=False):
            which, numbers = self._view.places(positions)
            shards = np.searchsorted(firsts, before[which] + numbers, side="right") - 1
            yield np.stack([shards, positions, numbers], 1)
