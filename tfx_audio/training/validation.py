"""Scores a model on the evaluation split while it trains, and chooses its thresholds."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_audio.tasks import hits
from tfx_audio.tasks.model_card import ModelCard
from tfx_audio.tasks.tally import Tally
from tfx_audio.tasks.task import Truth
from tfx_audio.training.feed import Feed

# The most audio that is scored after each epoch.
_MOST_SECONDS = 3600


class Validation:
    """Gives `val_loss` and the task's metric, before the task has calibrated anything."""

    def __init__(self, model: keras.Model, feed: Feed, loss: Any, steps: int | None) -> None:
        self._feed, batches = feed, feed._evaluation(model, _MOST_SECONDS)
        self._count = 0 if batches is None else min(len(batches), steps or len(batches))
        if batches is None:
            return
        # One iterator for all epochs, since starting one prepares the Transform graph again.
        self._batches = iter(batches.take(self._count).repeat())
        self._card = dataclasses.replace(
            feed._card(model, served=False), thresholds=[hits.USUAL_THRESHOLD] * len(feed.labels)
        )

        def step(inputs: Any, targets: Any, *rest: Any) -> tuple[tf.Tensor, tf.Tensor]:
            outputs = model(inputs, training=False)
            losses = tf.cast(loss(tf.cast(targets, tf.float32), outputs), tf.float32)
            if len(rest) > 2 and losses.shape.rank == 2:
                return outputs, tf.reduce_sum(losses * rest[0]) / tf.reduce_sum(rest[0])
            return outputs, tf.reduce_mean(losses)

        self._step = tf.function(step, batches.element_spec, autograph=False)

    def __call__(self) -> dict[str, float]:
        if not self._count:
            return {}
        task, tally, total = self._feed.task, Tally(), 0.0
        for batch in itertools.islice(self._batches, self._count):
            outputs, loss = self._step(*batch)
            total += float(loss) * len(outputs)
            for truth, output in self._feed._scored(batch, outputs):
                length = 0 if task.is_timed else 1
                tally.add(task, task.count(truth, task.decode([(output, length)], self._card)))
        figure = task.figures(tally.counts)[task.metric]
        return {"val_loss": total / tally.records, f"val_{task.metric}": figure}


def calibrated_card(model: keras.Model, feed: Feed) -> ModelCard:
    """Returns the served model's card, with what its task chooses on the evaluation split."""

    def scored() -> Iterator[tuple[Truth, np.ndarray]]:
        if (batches := feed._evaluation(model)) is not None:
            call: Callable[[Any], tf.Tensor] = tf.function(
                lambda inputs: model(inputs, training=False),
                batches.element_spec[:1],
                autograph=False,
            )
            for batch in batches:
                yield from feed._scored(batch, call(batch[0]))

    card = feed.task.calibrated(feed._card(model, served=False), feed._truths(), scored())
    served = feed._card(model, served=True)
    return dataclasses.replace(card, sample_rate=served.sample_rate, framing=served.framing)
