"""Trains Keras to spell out speech, with CTC on characters. No TFX.

tfx-audio ingest CORPUS DATASET --splits train=9,eval=1
python pipelines/recogniser.py DATASET [EPOCHS]
"""

import sys
from typing import Any

import keras
import numpy as np

import tfx_audio
from tfx_audio import data, features

STRIDE = 3


def batches(dataset: str, split: str) -> Any:
    steps = [features.SpeedChange(), features.SpecAugment(max_frames=10)]
    return data.from_records(
        dataset,
        split=split,
        label="text",
        target="characters",
        features="log_mel",
        lengths=True,
        batch_seconds=40,
        shuffle=True,
        augment=steps if split == "train" else None,
    )


def output_lengths(inputs: Any) -> Any:
    return (inputs["num_frames"] + STRIDE - 1) // STRIDE


class Recogniser(keras.Model):
    """CTC needs the lengths of the inputs too, which an ordinary Keras loss never sees."""

    def compute_loss(self, x: Any, y: Any, y_pred: Any, *_: Any, **__: Any) -> Any:
        losses = keras.ops.ctc_loss(y["tokens"], y_pred, y["num_tokens"], output_lengths(x))
        return keras.ops.mean(losses)


def build(characters: int) -> keras.Model:
    inputs = {"features": keras.Input([None, 64]), "num_frames": keras.Input([], dtype="int64")}
    x = inputs["features"]
    for stride in (STRIDE, 1, 1, 1):
        x = keras.layers.BatchNormalization(momentum=0.8)(x)
        x = keras.layers.Conv1D(128, 7, stride, "same", activation="relu")(x)
    # One more for CTC's blank, which is 0.
    return Recogniser(inputs, keras.layers.Dense(characters + 1)(x))


def main(dataset: str, epochs: int = 20) -> float:
    alphabet = np.array(["", *tfx_audio.Records(dataset).characters()])
    model = build(len(alphabet) - 1)
    model.compile(keras.optimizers.Adam(2e-3, clipnorm=5))
    model.fit(batches(dataset, "train"), epochs=epochs, shuffle=False, verbose=2)
    pairs: list[tuple[str, str]] = []
    for x, y in batches(dataset, "eval"):
        best = np.maximum(keras.ops.ctc_decode(model(x), output_lengths(x))[0][0], 0)
        said, heard = (
            ["".join(alphabet[row]) for row in np.asarray(a)] for a in (y["tokens"], best)
        )
        pairs += zip(said, heard, strict=True)
    print("Said {!r}, and heard {!r}".format(*pairs[0]))
    return float(np.mean([said == heard for said, heard in pairs]))


if __name__ == "__main__":
    print(f"Clips with no mistake: {main(sys.argv[1], *map(int, sys.argv[2:])):.3f}")
