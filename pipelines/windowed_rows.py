"""Trains Keras on overlapping windows of a matrix, without computing them beforehand. No TFX.

python pipelines/windowed_rows.py [X.npy Y.npy]

X is [rows, time] and Y holds a class number for each row. Without them, it makes some tones.
"""

import sys
from typing import Any

import keras
import numpy as np

from tfx_audio import data


def tones(rows: int = 2000, time: int = 2000) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=rows)
    phase = 0.2 * (1 + classes[:, None]) * np.arange(time) + rng.uniform(0, 7, (rows, 1))
    return np.sin(phase) + rng.normal(0, 0.5, (rows, time)), classes


def main(x: Any, y: np.ndarray) -> float:
    batches = data.from_rows(x, y, window=50, hop=25, batch_size=64, shuffle=True, seed=0)
    windows, _ = batches.element_spec
    model = keras.Sequential(
        [
            keras.Input(windows.shape[1:]),
            keras.layers.Dense(32, activation="relu"),
            keras.layers.GlobalAveragePooling1D(),
            keras.layers.Dense(int(y.max()) + 1, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    history = model.fit(batches, epochs=5, shuffle=False, verbose=2)
    return float(history.history["accuracy"][-1])


if __name__ == "__main__":
    matrix, labels = (sys.argv[1], np.load(sys.argv[2])) if sys.argv[1:] else tones()
    print(f"Accuracy in the last epoch: {main(matrix, labels):.1%}")
