"""What a Trainer of one's own needs: its batches, and the export."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfx_audio.common import checks
from tfx_audio.tasks.task import Task
from tfx_audio.training import serving
from tfx_audio.training.batches import for_keras
from tfx_audio.training.splits import Splits


class Feed:
    """A Trainer's examples as batches for `model.fit`, read in a global shuffle.

    Raw examples are augmented as waveforms, and then go down the Transform graph. Transformed ones
    are read as they were stored.

    Args:
        fn_args: What a Trainer or a Tuner passes to its function.
        task: A task, its name, or a file that defines one. By default Transform's output decides.
        crop_frames: The length of a training crop, in frames of features; by default the task's.
        memory: The budget for the batches in flight. Two are held even if they exceed it.

    Attributes:
        task, labels: What is to be learnt. A model needs an output for each label.
        width: How many features a frame has.

    Examples:
        >>> def run_fn(fn_args):
        ...     feed = training.Feed(fn_args)
        ...     model = feed.task.build(feed.width, len(feed.labels))
        ...     model.compile("adam", feed.task.loss)
        ...     model.fit(feed.training(model), epochs=10)
        ...     training.export(model, feed, fn_args.serving_model_dir)
    """

    def __init__(
        self,
        fn_args: Any,
        *,
        task: Task | str | None = None,
        crop_frames: int | None = None,
        memory: int | str = checks.DEFAULT_MEMORY,
    ) -> None:
        self._splits = splits = Splits(fn_args, task, crop_frames, memory)
        self.task, self.labels, self.width = splits.task, splits.graph.labels, splits.graph.width

    def training(
        self,
        model: keras.Model,
        *,
        batch_size: int | None = None,
        augment: Sequence[Any] | None = None,
        balance: float | None = None,
        seed: int = 0,
    ) -> tf.data.Dataset:
        """Returns (inputs, targets) batches, with weights too if the targets are for frames.

        Each pass is the next epoch. The options are those of `train`, and the model says how many
        frames its targets need.
        """
        return self._splits.training(
            model, batch_size=batch_size, augment=augment, balance=balance, seed=seed
        )

    def evaluation(self, model: keras.Model) -> tf.data.Dataset | None:
        """Returns the evaluation split in the same form, unaugmented; None if it is empty."""
        batches = self._splits.evaluation(model)
        return None if batches is None else for_keras(batches)


def export(model: keras.Model, feed: Feed, folder: str) -> None:
    """Chooses the model's thresholds on the evaluation split, and writes its SavedModel.

    Args:
        model: One that was trained on the feed's batches.
        feed: It knows the task, the labels and the Transform graph.
        folder: The Trainer's `fn_args.serving_model_dir`.

    Examples:
        >>> def run_fn(fn_args):
        ...     feed = training.Feed(fn_args)
        ...     model = feed.task.build(feed.width, len(feed.labels))
        ...     model.compile("adam", feed.task.loss)
        ...     model.fit(feed.training(model), epochs=10)
        ...     training.export(model, feed, fn_args.serving_model_dir)
    """
    serving.export(model, feed._splits, folder)
