"""Trains Keras to spell out speech, with CTC on characters. No TFX.

tfx-audio ingest CORPUS DATASET --splits train=9,eval=1
python pipelines/recogniser.py DATASET [EPOCHS]
"""

import sys
from typing import Any

import keras
import numpy as np
import tensorflow as tf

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
        mask=True,
        batch_seconds=20,
        shuffle=True,
        augment=steps if split == "train" else None,
    )


def output_lengths(inputs: Any) -> Any:
    return tf.cast((inputs["num_frames"] + STRIDE - 1) // STRIDE, tf.int32)


class Recogniser(keras.Model):
    """CTC needs the lengths of the inputs too, which an ordinary Keras loss never sees."""

    def __init__(self, symbols: int) -> None:
        super().__init__()
        self.stack = keras.Sequential([keras.Input([None, 64])])
        for stride in (STRIDE, 1, 1, 1):
            self.stack.add(keras.layers.Conv1D(128, 7, stride, "same", activation="relu"))
            self.stack.add(keras.layers.LayerNormalization())
        self.stack.add(keras.layers.Dense(symbols))

    def call(self, x: Any) -> Any:
        # Subtract each clip's own mean, and set its padding to zero.
        inside = tf.cast(x["mask"], tf.float32)[..., None]
        mean = (
            tf.reduce_sum(x["features"] * inside, 1) / tf.cast(x["num_frames"], tf.float32)[:, None]
        )
        return self.stack((x["features"] - mean[:, None]) * inside / 10)

    def compute_loss(self, x: Any, y: Any, y_pred: Any, *_: Any, **__: Any) -> Any:
        # Sparse labels get TensorFlow's fast kernel for the CPU.
        tokens = tf.RaggedTensor.from_tensor(y["tokens"], y["num_tokens"]).to_sparse()
        losses = tf.nn.ctc_loss(
            tokens, y_pred, None, output_lengths(x), logits_time_major=False, blank_index=0
        )
        return tf.reduce_mean(losses)


def main(dataset: str, epochs: int = 20) -> float:
    # 0 is CTC's blank.
    alphabet = np.array(["", *tfx_audio.Records(dataset).characters()])
    model = Recogniser(len(alphabet))
    model.compile(keras.optimizers.Adam(1e-3, clipnorm=5), jit_compile=False)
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
