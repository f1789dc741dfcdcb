"""What the Trainer, the Evaluator and `predict` need to know of a task."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np


class Task(Protocol):
    """A kind of problem.

    Attributes:
        name: What a model's card calls it.
        target: The feature that it learns from.
        advice: How to give a corpus that feature.
        loss, metric: As Keras names them.
    """

    name: str
    target: str
    advice: str
    loss: str
    metric: str

    def check_labels(self, labels: list[str]) -> None:
        """Raises CorpusError if nothing can be learnt from the training split's labels."""

    def outputs(self, probabilities: Any, labels: list[str]) -> dict[str, Any]:
        """Returns the tensors that a served model gives beside its `probabilities`."""

    def decode(self, pieces: Iterable[tuple[np.ndarray, int]], labels: list[str]) -> dict[str, Any]:
        """Returns a recording's result, from the probabilities and the length of each piece."""
