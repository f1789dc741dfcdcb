"""The words of a clip, spelled by CTC on characters."""

import collections
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from rapidfuzz.distance import Levenshtein

from tfx_audio import features
from tfx_audio.tasks import network
from tfx_audio.tasks.model_card import ModelCard
from tfx_audio.tasks.task import Counts, Pieces, Recipe, Result, Task, Truth

_EDITS = {"replace": "substitutions", "delete": "deletions", "insert": "insertions"}


class Transcribe(Task):
    """Learns `text`, and gives `text`. Output 0 is CTC's blank, and the characters follow."""

    name, target, target_form = "transcribe", "text", "characters"
    metric, metric_title = "word_error_rate", "Word error rate"
    is_error = is_timed = True
    encoder_options = {"depths": (0.75, 1.0), "pool": 1}  # noqa: RUF012
    advice = "Give each clip a transcript, in a .txt file beside it or with --columns text=COLUMN."

    def recipe(self, sample_rate: int, is_encoded: bool) -> Recipe:
        return Recipe(
            batch_size=16,
            crop_seconds=None,
            augment=[features.SpeedChange(), features.RandomGain(), features.SpecAugment()],
        )

    def build(self, width: int, classes: int) -> keras.Model:
        inputs = network.inputs(width)
        hidden, mask = network.stem(inputs, 160, 0.1)
        hidden = network.blocks(hidden, mask, (1, 1, 2, 2, 1), 0.1)
        if network.is_spectral(width):
            # Quick speech has more characters than 25 frames a second can spell.
            hidden = keras.layers.Reshape((-1, 160))(keras.layers.Dense(320, "relu")(hidden))
        return keras.Model(inputs, keras.layers.Dense(classes + 1, activation="softmax")(hidden))

    def loss(self, targets: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        """Takes each clip's number of output frames, then its ids from 1, padded with zeros."""
        targets = tf.cast(targets, tf.int32)
        frames, ids = targets[:, 0], tf.sparse.from_dense(targets[:, 1:])
        # This form has a kernel of its own, which is many times faster. Its blank comes last.
        losses = tf.compat.v1.nn.ctc_loss(
            ids.with_values(ids.values - 1),
            tf.math.log(tf.roll(outputs, -1, 2) + 1e-30),
            frames,
            ignore_longer_outputs_than_inputs=True,
            time_major=False,
        )
        lengths = tf.math.count_nonzero(targets[:, 1:], 1, dtype=tf.float32)
        return losses / tf.maximum(tf.reduce_mean(lengths), 1)

    def served(self, outputs: tf.Tensor, frames: tf.Tensor, card: ModelCard) -> dict[str, Any]:
        best = tf.argmax(outputs, 2)
        is_new = best != tf.pad(best, [[0, 0], [1, 0]])[:, :-1]
        kept = tf.where(is_new & tf.sequence_mask(frames, tf.shape(best)[1]), best, 0)
        text = tf.strings.reduce_join(tf.gather(["", *card.labels], kept), 1)
        return {"text": tf.strings.strip(tf.strings.regex_replace(text, " +", " "))}

    def decode(self, pieces: Pieces, card: ModelCard) -> Result:
        symbols, last, parts = ["", *card.labels], 0, []
        for probabilities, _ in pieces:
            best = np.concatenate([[last], probabilities.argmax(1)])
            parts.append("".join(symbols[n] for n in best[1:][best[1:] != best[:-1]]))
            last = best[-1]
        return {"text": " ".join("".join(parts).split())}

    def count(self, truth: Truth, result: Result) -> Counts:
        true, said = str(truth[self.target]).split(), result["text"].split()
        counts: Counts = collections.Counter(_EDITS[e.tag] for e in Levenshtein.editops(true, said))
        counts["words"], counts["characters"] = len(true), len(spelled := " ".join(true))
        counts["character errors"] = Levenshtein.distance(spelled, result["text"])
        return counts

    def figures(self, counts: Counts) -> dict[str, float]:
        words = max(counts["words"], 1)
        return {
            self.metric: sum(counts[kind] for kind in _EDITS.values()) / words,
            "character_error_rate": counts["character errors"] / max(counts["characters"], 1),
            **{kind: counts[kind] / words for kind in _EDITS.values()},
        }

    def badness(self, truth: Truth, result: Result) -> float:
        return Levenshtein.distance(str(truth[self.target]).split(), result["text"].split())
