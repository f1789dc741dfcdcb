"""The words of a clip, spelled by CTC on characters."""

import collections
import dataclasses
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from rapidfuzz.distance import Levenshtein

from tfx_audio import features
from tfx_audio.features.band_steps import BandGain
from tfx_audio.tasks import network, spelling
from tfx_audio.tasks.model_card import ModelCard
from tfx_audio.tasks.muon import Muon
from tfx_audio.tasks.task import Counts, Pieces, Recipe, Result, Task, Truth

_EDITS = {"replace": "substitutions", "delete": "deletions", "insert": "insertions"}
_GRAM_WEIGHTS, _ENOUGH_FRAMES = (0.0, 0.3, 0.6, 1.0), 90_000


class Transcribe(Task):
    """Learns `text`, and gives `text`. Output 0 is CTC's blank, and the characters follow.

    Examples:
        >>> task = tasks.Transcribe()
        >>> task.figures(task.count({"text": "go left"}, {"text": "go lift"}))["word_error_rate"]
        0.5
    """

    name, target, target_form = "transcribe", "text", "characters"
    metric, metric_title = "word_error_rate", "Word error rate"
    is_error = is_timed = True
    encoder_options = {"depths": (0.75, 1.0), "pool": 1}  # noqa: RUF012
    advice = "Give each clip a transcript, in a .txt file beside it or with --columns text=COLUMN."
    _characters: spelling.CharacterModel | None = None

    def recipe(self, sample_rate: int, width: int) -> Recipe:
        if not network.is_spectral(width):
            masks = features.SpecAugment(max_frames=6, band_masks=0)
            return Recipe(steps=2000, batch_size=12, crop_seconds=None, augment=[masks])
        masks = features.SpecAugment(max_frames=10, max_bands=max(1, width // 10))
        return Recipe(
            steps=4000,
            batch_size=8,
            crop_seconds=None,
            optimizer=Muon,
            learning_rate=0.006,
            augment=[features.SpeedChange(), BandGain(0.15), masks],
        )

    def build(self, width: int, classes: int) -> keras.Model:
        inputs, is_spectral = network.inputs(width), network.is_spectral(width)
        size, dropout = (128, 0.05) if is_spectral else (160, 0.15)
        hidden, mask = network.stem(inputs, size, dropout)
        hidden = network.blocks(
            hidden, mask, (1, 1, 2, 2, 1) if is_spectral else (1, 2, 1, 2), dropout
        )
        return keras.Model(inputs, keras.layers.Dense(classes + 1, "softmax")(hidden))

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
        return {"greedy_text": tf.strings.strip(tf.strings.regex_replace(text, " +", " "))}

    def decode(self, pieces: Pieces, card: ModelCard) -> Result:
        frames = (probabilities for probabilities, _ in pieces)
        if not card.gram_weight:
            return {"text": " ".join(spelling.likeliest_frames(frames, card.labels).split())}
        if self._characters is None or self._characters.grams is not card.grams:
            self._characters = spelling.CharacterModel(card.grams)
        text = spelling.beam_search(frames, card.labels, self._characters, card.gram_weight)
        return {"text": " ".join(text.split())}

    def calibrated(
        self, card: ModelCard, training: Iterable[Truth], scored: Iterable[tuple[Truth, np.ndarray]]
    ) -> ModelCard:
        """Counts the training transcripts' runs of characters, and chooses how much they weigh."""
        grams, frames = spelling.count_grams(truth[self.target] for truth in training), 0
        cards = [dataclasses.replace(card, grams=grams, gram_weight=w) for w in _GRAM_WEIGHTS]
        errors = np.zeros(len(cards))
        for truth, output in scored:
            errors += [
                self.mistake_size(truth, self.decode([(output, 0)], tried)) for tried in cards
            ]
            if (frames := frames + len(output)) > _ENOUGH_FRAMES:
                break
        return cards[errors.argmin()] if errors.argmin() else card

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

    def mistake_size(self, truth: Truth, result: Result) -> float:
        return Levenshtein.distance(str(truth[self.target]).split(), result["text"].split())
