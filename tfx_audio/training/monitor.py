"""Between epochs: scoring, keeping the best weights, stopping, logs and checkpoints."""

import json
import math
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_audio.common import progress
from tfx_audio.common.errors import Error
from tfx_audio.storage import files

_SECONDS_BETWEEN_CHECKPOINTS = 10


class Monitor(keras.callbacks.Callback):
    """Goes before a user's callbacks, so that they see the figures of `validate` too.

    Attributes:
        epochs: The figures of each epoch so far, those before a checkpoint included.
        best: The number from 0 of the epoch with the lowest `val_loss`, or else of the last.
    """

    def __init__(
        self,
        validate: Callable[[], dict[str, float]],
        *,
        steps: int,
        steps_per_epoch: int,
        patience: int,
        logs: str | None,
        checkpoint: str | None,
    ) -> None:
        super().__init__()
        self._validate, self._steps, self._per_epoch = validate, steps, steps_per_epoch
        self._patience, self._checkpoint, self._saved_at = patience, checkpoint, time.monotonic()
        self._storage, self._logs, self._writers = files.Storage.of(), logs, dict[str, Any]()
        self.epochs: list[dict[str, float]] = []
        self.best, self._best_weights = 0, list[np.ndarray]()

    def resume(self, model: keras.Model) -> int:
        """Restores the checkpoint, if a killed run left one. Returns the epochs that are done."""
        self.set_model(model)
        if not self._checkpoint or not self._storage.stat(self._checkpoint):
            return 0
        model.optimizer.build(model.trainable_variables)
        with self._storage.open(self._checkpoint) as file, np.load(file) as saved:
            for number, variable in enumerate(self._state()):
                variable.assign(saved[f"state {number}"])
            self.epochs, self.best = json.loads(saved["progress"].item())
            names = (f"best {number}" for number in range(len(model.weights)))
            self._best_weights = [saved[name] for name in names if name in saved]
        for epoch, figures in enumerate(self.epochs):
            self._log(epoch, figures)
        return len(self.epochs)

    def forget_checkpoint(self) -> None:
        if self._checkpoint:
            self._storage.remove(self._checkpoint)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        done = len(self.epochs) * self._per_epoch + batch + 1
        last = [item for figures in self.epochs[-1:] for item in figures.items()]
        shown = [("loss", logs["loss"]), *(item for item in last[::-1] if "val_" in item[0])][:2]
        note = ", ".join(f"{name.replace('val_', 'eval_')} {float(v):.3f}" for name, v in shown)
        progress.report("Training", done, self._steps, note.replace("_", " "))
        self.model.stop_training |= done >= self._steps

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not math.isfinite(logs["loss"]):
            raise Error(
                f"The loss became {logs['loss']} in epoch {epoch + 1}. Lower learning_rate."
            )
        logs.update(self._validate())
        self.epochs.append(figures := {name: float(value) for name, value in logs.items()})
        self._log(epoch, figures)
        loss, least = (each.get("val_loss", 0) for each in (figures, self.epochs[self.best]))
        if math.isfinite(loss) and not (math.isfinite(least) and loss > least):
            self.best, self._best_weights = epoch, self.model.get_weights()
        self.model.stop_training |= epoch - self.best >= self._patience
        is_due = time.monotonic() > self._saved_at + _SECONDS_BETWEEN_CHECKPOINTS
        if self._checkpoint and is_due and not self.model.stop_training:
            self._save(self._checkpoint)

    def on_train_end(self, logs: Any = None) -> None:
        for writer in self._writers.values():
            writer.close()
        if self._best_weights:
            self.model.set_weights(self._best_weights)
        elif self.epochs:
            raise Error(
                f"The evaluation loss was {self.epochs[-1]['val_loss']} in every epoch, so none "
                "can be chosen. Check the loss and the evaluation clips, or lower learning_rate."
            )

    def _state(self) -> list[Any]:
        return [*self.model.variables, *self.model.optimizer.variables]

    def _save(self, path: str) -> None:
        arrays: dict[str, Any] = {f"state {n}": v.numpy() for n, v in enumerate(self._state())}
        arrays |= {f"best {n}": weights for n, weights in enumerate(self._best_weights)}
        with self._storage.create(path) as file:
            np.savez(file, progress=json.dumps([self.epochs, self.best]), **arrays)
        self._saved_at = time.monotonic()

    def _log(self, epoch: int, figures: dict[str, float]) -> None:
        """Writes for TensorBoard as Keras would, but without needing it to be installed."""
        for name, value in figures.items() if self._logs else ():
            run = "validation" if name.startswith("val_") else "train"
            if run not in self._writers:
                self._writers[run] = tf.summary.create_file_writer(f"{self._logs}/{run}")
            scalar = {"tag": f"epoch_{name.removeprefix('val_')}", "simple_value": value}
            summary = tf.compat.v1.Summary(value=[scalar]).SerializeToString()
            with self._writers[run].as_default():
                tf.summary.experimental.write_raw_pb(summary, step=epoch)
            self._writers[run].flush()
