"""One label for each clip."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.common.errors import CorpusError


class Classify:
    name, target = "classify", "label"
    loss, metric = "sparse_categorical_crossentropy", "sparse_categorical_accuracy"
    advice = (
        "Put clips in a folder for each label, or name them with "
        "--name-pattern '{label}_{speaker}_{take}' or --columns label=COLUMN."
    )

    def check_labels(self, labels: list[str]) -> None:
        if len(labels) < 2:
            raise CorpusError(
                f"A classifier needs two labels or more, and the training split has {labels}. "
                + self.advice
            )

    def outputs(self, probabilities: tf.Tensor, labels: list[str]) -> dict[str, tf.Tensor]:
        best = tf.argmax(probabilities, axis=1)
        return {"label": tf.gather(labels, best), "score": tf.reduce_max(probabilities, axis=1)}

    def decode(self, pieces: Iterable[tuple[np.ndarray, int]], labels: list[str]) -> dict[str, Any]:
        """A long recording's pieces vote by their length."""
        votes = sum((p.astype(float) * length for p, length in pieces), np.zeros(len(labels)))
        return {
            "label": labels[votes.argmax()],
            "score": round(float(votes.max() / votes.sum()), 6),
        }
