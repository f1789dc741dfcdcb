"""A task to copy and edit, which learns a number: `tfx-audio run ... --task rating_task.py`."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any

import keras
import numpy as np

from tfx_audio import tasks


class Rate(tasks.Task):
    """Learns the feature `rating`, and is judged by the root of its mean squared error."""

    name, target = "rate", "rating"
    metric, metric_title, metric_format = "error", "Error", ".3f"
    is_error = True
    advice = "Give the manifest a column of numbers named rating."

    def check_labels(self, labels: list[str]) -> None:
        """A number needs no labels."""

    def build(self, width: int, classes: int) -> keras.Model:
        inputs = {
            "features": keras.Input((None, width), name="features"),
            "mask": keras.Input((None, 1), name="mask"),
        }
        frames = keras.layers.Conv1D(64, 3, padding="same", activation="relu")(inputs["features"])
        mean = keras.ops.sum(frames * inputs["mask"], 1) / keras.ops.sum(inputs["mask"], 1)
        return keras.Model(inputs, keras.layers.Dense(1)(mean))

    def loss(self, targets: Any, outputs: Any) -> Any:
        return keras.losses.mean_squared_error(targets, outputs)

    def decode(self, pieces: Iterable[tuple[np.ndarray, int]], card: Any) -> dict[str, Any]:
        outputs, lengths = zip(*pieces, strict=True)
        return {"rating": round(float(np.average(np.ravel(outputs), weights=lengths)), 4)}

    def count(self, truth: Mapping[str, Any], result: dict[str, Any]) -> Any:
        true = float(truth["rating"])
        error = (true - result["rating"]) ** 2
        return collections.Counter({"clips": 1, "sum": true, "squares": true**2, "error": error})

    def figures(self, counts: Any) -> dict[str, float]:
        return {"error": (counts["error"] / counts["clips"]) ** 0.5}

    def trivial(self, counts: Any) -> float:
        """Always giving the mean is wrong by the standard deviation."""
        mean = counts["sum"] / counts["clips"]
        return max(counts["squares"] / counts["clips"] - mean**2, 0) ** 0.5
