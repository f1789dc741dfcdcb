"""`tfx-audio predict`. It needs TensorFlow, but not TFX."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfx_audio.cli import terminal
from tfx_audio.common import progress
from tfx_audio.common.checks import printable
from tfx_audio.common.errors import DecodeError, Error
from tfx_audio.decoding.conform import conform
from tfx_audio.decoding.cutting import pieces
from tfx_audio.decoding.read import recordings_of
from tfx_audio.decoding.recording import Recording
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.storage import files
from tfx_audio.tasks.model_card import CARD, latest_version


class Model:
    """A pushed model."""

    def __init__(self, path: str) -> None:
        root = files.absolute(path)
        for folder in (root, latest_version(root), latest_version(files.join(root, "model"))):
            if folder and (card := files.read_json(files.join(folder, CARD))):
                break
        else:
            raise Error(f"{path} holds no model of ours. Give the OUT folder of `tfx-audio run`.")
        import tensorflow as tf

        self._loaded = tf.saved_model.load(folder)
        self._rate, self._labels = card["sample_rate"], card["labels"]

    def classify(self, recording: Recording, options: IngestOptions) -> tuple[str, float]:
        """Returns a label and its probability. A long recording's pieces vote by their length."""
        blocks = conform(recording, rate=self._rate, channels=options.channels, encoding="float32")
        votes, frames = 0.0, 0
        for piece in pieces(blocks, options.record_limit // 2):
            waveform = piece.mean(axis=1)[None]
            outputs = self._loaded.signatures["serving_default"](waveform=waveform)
            votes += outputs["probabilities"].numpy()[0].astype(float) * waveform.size
            frames += waveform.size
        best = int(np.argmax(votes))
        return self._labels[best], float(np.max(votes)) / frames


def predict(
    model_path: str, paths: Sequence[str], options: IngestOptions, *, as_json: bool, verbose: bool
) -> bool:
    """Prints a line for each recording. Returns whether all of them could be read."""
    all_read = True
    with terminal.session(verbose=verbose) as screen:
        progress.report("Loading the model", 0)
        model = Model(model_path)
        for done, path in enumerate(paths):
            progress.report("Predicting", done, len(paths))
            for result in _results(model, path, options):
                if isinstance(result, DecodeError):
                    all_read = False
                    screen.say(f"tfx-audio: {result}")
                elif as_json:
                    screen.result(json.dumps(result))
                else:
                    name = "#".join(result[key] for key in ("path", "stream") if key in result)
                    screen.result(
                        f"{printable(name)}\t{printable(result['label'])}\t{result['score']:.3f}"
                    )
    return all_read


def _results(
    model: Model, path: str, options: IngestOptions
) -> Iterator[dict[str, Any] | DecodeError]:
    try:
        with recordings_of(
            path, payload_types=options.payload_types, join_calls=options.join_calls
        ) as found:
            for recording in found:
                stream = {"stream": recording.name} if recording.name else {}
                try:
                    label, score = model.classify(recording, options)
                except DecodeError as error:
                    yield DecodeError(f"{'#'.join([path, *stream.values()])}: {error}")
                else:
                    yield {"path": path, **stream, "label": label, "score": round(score, 6)}
    except DecodeError as error:
        yield error
