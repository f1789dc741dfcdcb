"""Scores a model on the evaluation split while it trains, and chooses its thresholds."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_audio.tasks import hits
from tfx_audio.tasks.model_card import ModelCard
from tfx_audio.tasks.tally import Tally
from tfx_audio.tasks.task import Truth
from tfx_audio.training.splits import Splits

# The most audio that is scored after each epoch.
_MOST_SECONDS = 3600


class Validation:
    """Gives `val_loss` and the task's metric, before the task has calibrated anything."""

    def __init__(self, model: keras.Model, splits: Splits, loss: Any, steps: int | None) -> None:
        self._splits, batches = splits, splits.evaluation(model, _MOST_SECONDS)
        self._count = 0 if batches is None else min(len(batches), steps or len(batches))
        if batches is None:
            return
        # One iterator for all epochs, since starting one prepares the Transform graph again.
        self._batches = iter(batches.take(self._count).repeat())
        card = splits.card(model, served=False)
        self._card = dataclasses.replace(card, thresholds=[hits.USUAL_THRESHOLD] * len(card.labels))

        def step(inputs: Any, targets: Any, *weights: Any) -> tuple[tf.Tensor, tf.Tensor]:
            outputs = model(inputs, training=False)
            losses = tf.cast(loss(tf.cast(targets, tf.float32), outputs), tf.float32)
            if weights and losses.shape.rank == 2:
                return outputs, tf.reduce_sum(losses * weights[0]) / tf.reduce_sum(weights[0])
            return outputs, tf.reduce_mean(losses)

        self._step = tf.function(step, batches.element_spec.for_keras, autograph=False)

    def __call__(self) -> dict[str, float]:
        if not self._count:
            return {}
        task, tally, total = self._splits.task, Tally(), 0.0
        for batch in itertools.islice(self._batches, self._count):
            outputs, loss = self._step(*batch.for_keras)
            total += float(loss) * len(outputs)
            for truth, output in self._splits.scored(batch, outputs):
                length = 0 if task.is_timed else 1
                tally.add(task, task.count(truth, task.decode([(output, length)], self._card)))
        figure = task.figures(tally.counts)[task.metric]
        return {"val_loss": total / tally.records, f"val_{task.metric}": figure}


def calibrated_card(model: keras.Model, splits: Splits) -> ModelCard:
    """Returns the served model's card, with what its task chooses on the evaluation split."""

    def scored() -> Iterator[tuple[Truth, np.ndarray]]:
        if (batches := splits.evaluation(model)) is not None:
            specs = batches.element_spec.for_keras[:1]
            call = tf.function(lambda x: model(x, training=False), specs, autograph=False)
            for batch in batches:
                yield from splits.scored(batch, call(batch.for_keras[0]))

    plain, served = (splits.card(model, served=served) for served in (False, True))
    card = splits.task.calibrated(plain, splits.training_truths(), scored())
    return dataclasses.replace(card, sample_rate=served.sample_rate, framing=served.framing)
