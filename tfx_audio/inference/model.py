"""A pushed model, and what it makes of a file."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.common.errors import DecodeError, Error
from tfx_audio.decoding.conform import conform
from tfx_audio.decoding.cutting import pieces
from tfx_audio.decoding.read import recordings_of
from tfx_audio.decoding.recording import Recording
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage
from tfx_audio.tasks import TASKS
from tfx_audio.tasks.model_card import ModelCard


def latest_version(storage: Storage, folder: str) -> str | None:
    """Returns the newest numbered model in a folder, as TensorFlow Serving would."""
    versions = [name for name in storage.children(folder) if name.isdecimal()]
    return files.join(folder, max(versions, key=int)) if versions else None


class Model:
    """Loads the OUT of `run`, its model folder, or one version in that."""

    def __init__(self, path: str) -> None:
        root, storage = files.absolute(path), Storage.of()
        newest = (latest_version(storage, folder) for folder in (root, files.join(root, "model")))
        for folder in (root, *newest):
            if folder and (card := ModelCard.read(storage, folder)):
                break
        else:
            raise Error(f"{path} holds no model of ours. Give the OUT folder of `tfx-audio run`.")
        self._loaded, self._card = tf.saved_model.load(folder), card

    def predict(self, path: str, options: IngestOptions) -> Iterator[dict[str, Any] | DecodeError]:
        """Yields a result for each recording in a file, or the reason that it has none."""
        try:
            with recordings_of(
                path, payload_types=options.payload_types, join_calls=options.join_calls
            ) as found:
                for recording in found:
                    names = {"path": path} | ({"stream": recording.name} if recording.name else {})
                    scored = self._score_pieces(recording, options)
                    try:
                        yield names | TASKS[self._card.task].decode(scored, self._card.labels)
                    except DecodeError as error:
                        yield DecodeError(f"{'#'.join(names.values())}: {error}")
        except DecodeError as error:
            yield error

    def _score_pieces(
        self, recording: Recording, options: IngestOptions
    ) -> Iterator[tuple[np.ndarray, int]]:
        rate, serve = self._card.sample_rate, self._loaded.signatures["serving_default"]
        blocks = conform(recording, rate=rate, channels=options.channels, encoding="float32")
        for piece in pieces(blocks, options.record_limit // 2):
            yield serve(waveform=piece.mean(axis=1)[None])["probabilities"].numpy()[0], len(piece)
