"""Noises and room responses for augmentation, read from a dataset one record at a time."""

import functools
import math
import os
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.common.errors import OptionError
from tfx_audio.features.python_calls import PythonCall
from tfx_audio.records.decoder import AUDIO
from tfx_audio.records.reader import Records, open_view
from tfx_audio.records.views import View


def is_dataset(given: Any) -> bool:
    first = given[0] if isinstance(given, list | tuple) and given else given
    return isinstance(first, str | os.PathLike | Records)


class Sounds:
    """Draws any record with the same chance.

    Attributes:
        record_bytes: The most that reading one takes, stored and as floats.
    """

    def __init__(self, name: str, dataset: Any, *, from_peak: bool) -> None:
        self._name, self._view = name, open_view(dataset)
        view, self._from_peak = self._view, from_peak
        audio = view.feature(AUDIO)
        if not (view.count and audio.shape and audio.dtype.startswith(("float", "int16"))):
            raise OptionError(
                f"{name} is {view.place}, which has no audio of floats or int16 to draw from."
            )
        if any(reader.is_gzip for reader in view.readers):
            raise OptionError(
                f"{name} is {view.place}, whose gzip shards give no random access. Save it "
                "without compression."
            )
        self.record_bytes = 10 * view.longest * math.prod(audio.largest[1:])
        self._call = PythonCall(functools.partial(_read, view, from_peak))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Sounds, from_peak=self._from_peak), (self._name, self._view)

    def check(self, sample_rate: int | None) -> None:
        rates = self._view.sample_rates
        if rates and sample_rate and rates != [sample_rate]:
            raise OptionError(
                f"{self._name} is {self._view.place}, at {rates} Hz, but the audio is at "
                f"{sample_rate}. Ingest it with sample_rate={sample_rate}."
            )

    def draw(self, seed: tf.Tensor, lengths: tf.Tensor, width: Any) -> tf.Tensor:
        """Returns float32 [batch, width], in which each row has a sound of its length."""
        shape = [tf.size(lengths), 2]
        draws = tf.random.stateless_uniform(shape, seed, 0, tf.int64.max, tf.int64)
        (found,) = self._call([draws, lengths, width], [tf.TensorSpec([None, None])])
        return tf.broadcast_to(found, [shape[0], width])


def _read(
    view: View, from_peak: bool, draws: np.ndarray, lengths: np.ndarray, width: int
) -> np.ndarray:
    """Takes a response from its loudest sample on, and a noise from anywhere, looped."""
    batch = np.zeros((len(lengths), int(width)), np.float32)
    for row, (which, where), length in zip(batch, draws.tolist(), lengths.tolist(), strict=True):
        if not length:
            continue
        reader, number, _ = view.locate(which % view.count)
        sound = reader.read_features(number, (AUDIO,))[AUDIO]
        if not len(sound):
            continue
        if from_peak:
            # Each channel has its own delay, so their mean would be no room's response.
            sound = sound.reshape(len(sound), -1)[:, 0].astype(np.float32)
            part = sound[np.argmax(np.abs(sound)) :][:length]
        else:
            start = where % (len(sound) - length + 1 if len(sound) >= length else len(sound))
            part = np.take(sound, np.arange(start, start + length), axis=0, mode="wrap")
        # Its scale does not matter, since the result is brought to a level.
        row[: len(part)] = part if part.ndim == 1 else part.mean(axis=1)
    return batch
