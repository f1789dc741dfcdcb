"""Batches from a stored dataset."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.common import checks
from tfx_audio.common.errors import OptionError
from tfx_audio.data import feed, passes
from tfx_audio.data.batching import BatchTransform, ReadSpec
from tfx_audio.data.loader import Loader
from tfx_audio.data.order import BucketedBatches, Buckets, EvenBatches, Order
from tfx_audio.data.streaming import Stream
from tfx_audio.records.decoder import AUDIO
from tfx_audio.records.joined_splits import JoinedSplit
from tfx_audio.storage import files


def from_records(
    dataset: files.Path | Sequence[files.Path],
    *,
    split: str = "train",
    batch_size: int = 32,
    batch_seconds: float | None = None,
    columns: Sequence[str] | None = None,
    label: str | None = None,
    classes: Sequence[str] | None = None,
    crop: int | None = None,
    random_crop: bool = False,
    pad_to: int | None = None,
    augment: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None,
    features: str | Callable[[tf.Tensor], tf.Tensor] | None = None,
    feature_options: Mapping[str, Any] | None = None,
    shuffle: bool = False,
    seed: int = 0,
    shard: Any = None,
    drop_remainder: bool = False,
    start_epoch: int = 0,
    start_batch: int = 0,
    reader: str = "auto",
    memory: int | str = checks.DEFAULT_MEMORY,
) -> tf.data.Dataset:
    """Yields dicts of features, with `audio` padded to [batch, time] beside `num_samples`.

    Args:
        dataset: A folder that `ingest` or `write` made, or a list of them.
        split: Which split to read.
        batch_size: Records in a batch.
        batch_seconds: Instead of `batch_size`, batches clips of like duration so that each padded
            batch holds at most this much audio.
        columns: The features to read; all of them by default.
        label: Yields (inputs, labels) for `model.fit`, with this feature as the labels. The inputs
            are the audio or its features; with several `columns`, a dict of them.
        classes: The order in which text labels are numbered; by default `Records.classes`.
        crop: Cuts a longer clip to this many samples, from its start.
        random_crop: Cuts it from a random place instead, new in each epoch.
        pad_to: Pads every batch to at least this many samples. With `crop`, it fixes the shape.
        augment: A function of a batch of audio and a seed that is new for each batch.
        features: "frames", "log_mel" or "mfcc" puts `features` and `num_frames` in place of
            `audio`. A function of a batch of audio gives `features` alone.
        feature_options: Options of that step, such as {"mels": 40}.
        shuffle: Reads in a new random order of all the records in each epoch.
        seed: Fixes every epoch's order, crops and augmentation. Workers must share it.
        shard: (this worker's number, how many workers), or a tf.distribute.InputContext.
        drop_remainder: Drops smaller batches, and gives every worker the same number.
        start_epoch, start_batch: Resumes there, with the batches that an unbroken run would give.
            Each pass over the dataset is the next epoch.
        reader: "tensorflow" uses TensorFlow ops alone, as the tf.data service needs. Like gzip
            and remote shards, it is shuffled within a buffer instead of globally.
        memory: The budget for the batches in flight.
    """
    checks.one_of("reader", reader, ("auto", "tensorflow"))
    order = Order(
        shuffle=shuffle,
        seed=seed,
        shard=shard,
        drop_remainder=drop_remainder,
        start_epoch=start_epoch,
        start_batch=start_batch,
    )
    records, inputs = _open(dataset, split, columns, label)
    clips = ReadSpec(records.features, crop, random_crop, pad_to)
    transform = BatchTransform(
        records,
        clips,
        inputs=inputs,
        label=label,
        classes=classes,
        features=features,
        feature_options=feature_options,
        augment=augment,
    )
    batching: int | Buckets = checks.whole_number("batch_size", batch_size)
    if batch_seconds is not None:
        batching = _buckets(records, clips, checks.positive_number("batch_seconds", batch_seconds))
    budget = checks.parse_memory(memory)
    if reader == "tensorflow" or any(r.is_gzip or r.is_remote for r in records.readers):
        return _streamed(records, clips, transform, order, batching, budget, reader == "tensorflow")

    def finish(batch: dict[str, tf.Tensor], epoch: tf.Tensor, number: tf.Tensor) -> Any:
        return transform(batch, _batch_seed(_epoch_seed(order, epoch), number, order))

    batches = (
        BucketedBatches(batching, order)
        if isinstance(batching, Buckets)
        else EvenBatches(records.count, batching, order)
    )
    fitting = _fitting(records, clips, transform, batching, budget)
    specs = clips.specs(batches.static_size)
    return feed.indexed(
        Loader(records, clips, seed), specs, batches, order, fitting=fitting, finish=finish
    )


def _open(
    dataset: Any, split: str, columns: Sequence[str] | None, label: str | None
) -> tuple[JoinedSplit, list[str] | None]:
    """Returns the records to read, and the features that are paired with the label."""
    records = JoinedSplit(dataset, split, columns)
    if label is None:
        return records, None
    inputs = [name for name in records.features if name != label]
    if columns is None and AUDIO in inputs:
        inputs = [AUDIO]
    if not inputs:
        raise OptionError(f"There is nothing to pair with the label {label!r}. Add to columns.")
    return JoinedSplit(dataset, split, [*inputs, label]), inputs


def _buckets(records: JoinedSplit, clips: ReadSpec, batch_seconds: float) -> Buckets:
    clips.require_audio("batch_seconds")
    rates = records.sample_rates
    if len(rates) != 1 or clips.pad_to:
        raise OptionError(
            f"batch_seconds needs audio at one known rate, and no pad_to; the rates are {rates}. "
            "Use batch_size, or store a sample_rate with each row."
        )
    cap = float(np.float32(clips.crop / rates[0])) if clips.crop else float("inf")
    return Buckets([reader.index["seconds"] for reader in records.readers], cap, batch_seconds)


def _fitting(
    records: JoinedSplit,
    clips: ReadSpec,
    transform: BatchTransform,
    batching: int | Buckets,
    budget: int,
) -> int:
    if isinstance(batching, Buckets):
        lengths = [round(edge * records.sample_rates[0]) for edge in batching.edges]
        size = max(
            int(n) * clips.row_bytes(length)
            for n, length in zip(batching.sizes, lengths, strict=True)
        )
        return feed.batches_that_fit(
            size * transform.growth, budget, "when full", "Lower batch_seconds"
        )
    count, row_bytes = min(batching, records.count), clips.row_bytes() * transform.growth
    what = f"{count:,} records, each padded to the longest at {checks.format_size(row_bytes)}"
    fix = "Lower batch_size, set crop or batch_seconds" if clips.has_audio else "Lower batch_size"
    return feed.batches_that_fit(count * row_bytes, budget, what, fix)


def _epoch_seed(order: Order, epoch: tf.Tensor) -> tf.Tensor:
    return tf.random.stateless_uniform([], [order.seed, epoch], 0, tf.int64.max, tf.int64)


def _batch_seed(epoch_seed: Any, number: tf.Tensor, order: Order) -> tf.Tensor:
    worker, workers = order.shard
    return tf.stack([epoch_seed, number * workers + worker])


def _streamed(
    records: JoinedSplit,
    clips: ReadSpec,
    transform: BatchTransform,
    order: Order,
    batching: int | Buckets,
    budget: int,
    only_ops: bool,
) -> tf.data.Dataset:
    stream = Stream(records.readers, clips, order, budget // 4, only_ops=only_ops)
    is_bucketed = isinstance(batching, Buckets)
    # Each bucket holds its own unfinished batch.
    shares = len(batching.edges) // 2 + 1 if isinstance(batching, Buckets) else 1
    fitting = _fitting(records, clips, transform, batching, budget // shares) * 3 // 4
    rate = records.sample_rates[0] if is_bucketed else None
    count = None if isinstance(batching, Buckets) else order.batches(records.count, batching)
    if count is not None:
        feed.check_count(count, order)

    def one_epoch(epoch: tf.Tensor, start: tf.Tensor) -> tf.data.Dataset:
        seed = _epoch_seed(order, epoch)
        numbered = stream.batches(seed, batching, rate).enumerate().skip(start)
        return numbered.map(
            passes.plain(lambda n, batch: transform(batch, _batch_seed(seed, n, order)))
        )

    if not only_ops:
        batches = passes.epochs(order).flat_map(passes.plain(one_epoch))
    elif order.start_epoch or order.start_batch:
        raise OptionError(
            "reader='tensorflow' cannot count epochs. To resume, use tf.train.Checkpoint."
        )
    else:

        def finish(batch: dict[str, tf.Tensor]) -> Any:
            return transform(batch, tf.random.uniform([2], 0, tf.int64.max, tf.int64, order.seed))

        batches = stream.batches(order.seed, batching, rate).map(passes.plain(finish))
    # The service gives a worker only part of an epoch.
    if count is not None and not only_ops:
        batches = feed.with_length(batches, count)
    return feed.bounded(batches, fitting - 3, is_sharded=order.shard[1] > 1)
