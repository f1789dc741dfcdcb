"""A pushed model, and what it makes of a file."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.common.errors import DecodeError, Error, OptionError
from tfx_audio.decoding.conform import conform
from tfx_audio.decoding.cutting import cut, pieces
from tfx_audio.decoding.read import recordings_of
from tfx_audio.decoding.recording import Recording
from tfx_audio.features import whisper
from tfx_audio.features.whisper_checkpoint import SAMPLE_RATE
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage
from tfx_audio.tasks import named
from tfx_audio.tasks.model_card import ModelCard
from tfx_audio.tasks.network import LENGTH_STEP
from tfx_audio.tasks.task import Pieces, Result, Task

# Pieces start on the encoder's grid. Each has two of its cores on either side, whose frames are
# thrown away: one that is encoded without its own margin, and one for the model's reach.
_CONTEXT_SECONDS = 2 * whisper.CORE / SAMPLE_RATE
_CONTEXTS_IN_A_PIECE = 4


def latest_version(storage: Storage, folder: str) -> str | None:
    """Returns the newest numbered model in a folder, as TensorFlow Serving would."""
    versions = [name for name in storage.children(folder) if name.isdecimal()]
    return files.join(folder, max(versions, key=int)) if versions else None


class Model:
    """Loads the OUT of `run`, its model folder, or one version in that.

    A task of the user's own is code, so it is only ever taken from `task`.
    """

    def __init__(self, path: str, task: Task | str | None = None) -> None:
        root, storage = files.absolute(path), Storage.of()
        newest = (latest_version(storage, folder) for folder in (root, files.join(root, "model")))
        for folder in (root, *newest):
            if folder and (card := ModelCard.read(storage, folder)):
                break
        else:
            raise Error(f"{path} holds no model of ours. Give the OUT folder of `tfx-audio run`.")
        if not task and (card.task_file or card.task not in named.TASKS):
            raise OptionError(
                f"{path} was trained for a task of your own, {card.task!r}. Give the file that "
                f"defines it with --task {card.task_file or 'FILE'}."
            )
        self.task, self.card, self.folder = named.resolve(task or card.task), card, folder
        if self.task.name != card.task:
            raise OptionError(f"{path} was trained to {card.task}, not to {self.task.name}.")
        self._loaded = tf.saved_model.load(folder)

    def predict(self, path: str, options: IngestOptions) -> Iterator[dict[str, Any] | DecodeError]:
        """Yields a result for each recording in a file, or the reason that it has none."""
        try:
            with recordings_of(
                path, payload_types=options.payload_types, join_calls=options.join_calls
            ) as found:
                for recording in found:
                    names = {"path": path} | ({"stream": recording.name} if recording.name else {})
                    try:
                        yield names | self.result(recording, options)
                    except DecodeError as error:
                        yield DecodeError(f"{'#'.join(names.values())}: {error}")
        except DecodeError as error:
            yield error

    def result(self, recording: Recording, options: IngestOptions) -> Result:
        rate = self.card.sample_rate
        blocks = conform(recording, rate=rate, channels=options.channels, encoding="float32")
        if self.card.framing:
            return self.task.decode(self._frames(blocks), self.card)
        scored = ((self._output(p), len(p)) for p in pieces(blocks, options.record_limit // 2))
        return self.task.decode(scored, self.card)

    def trained_label(self, record: bytes) -> str | None:
        """Returns what the model's own preprocessing makes of a record's label, if it knows it."""
        try:
            (number,) = self._loaded.signatures["label_ids"](examples=[record])["label_id"].numpy()
        except tf.errors.InvalidArgumentError:
            # The record lacks a feature that training's had.
            return None
        return self.card.labels[number] if 0 <= number < len(self.card.labels) else None

    def _output(self, samples: np.ndarray) -> np.ndarray:
        served = self._loaded.signatures["serving_default"](waveform=samples.mean(axis=1)[None])
        return served["probabilities"].numpy()[0]

    def _frames(self, blocks: Iterator[np.ndarray]) -> Pieces:
        """Yields the frames that one call on the whole recording would give, a piece at a time."""
        assert self.card.framing
        stride, grid = self.card.framing.stride, self.card.framing.hop * LENGTH_STEP
        context = -(-round(_CONTEXT_SECONDS * self.card.sample_rate) // grid) * grid
        core = _CONTEXTS_IN_A_PIECE * context
        starts = itertools.count(0, core)
        stretches = ((max(start - context, 0), start + core + context, start) for start in starts)
        for piece in cut(blocks, stretches, core + 2 * context):
            assert piece.samples is not None
            before = piece.tag - piece.offset
            frames, left = (
                self._output(piece.samples)[before // stride :],
                len(piece.samples) - before,
            )
            if left < core + context:
                yield frames, left
                return
            yield frames[: core // stride], core
