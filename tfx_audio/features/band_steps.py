"""Steps that change a spectrogram as another microphone, or another speaker, would."""

import numpy as np
import tensorflow as tf

from tfx_audio.features.clips import Clips
from tfx_audio.features.steps import Step


class _BandStep(Step):
    after_features = True

    def __init__(self, size: float) -> None:
        super().__init__(1.0)
        self._size = size


class BandGain(_BandStep):
    """Adds a smooth random curve over the bands. `size` is in the features' own units."""

    def change(self, clips: Clips, chosen: tf.Tensor, seed: tf.Tensor, _: int | None) -> Clips:
        bands, orders = clips.values.shape[-1], np.arange(6)[:, None]
        waves = np.cos(np.pi * orders * (np.arange(bands) + 0.5) / bands)
        curves = _blends(waves * self._size / np.sqrt(np.maximum(orders, 1)), chosen, seed)
        return clips._replace(values=clips.values + curves[:, None]).silenced_beyond_lengths()


class BandWarp(_BandStep):
    """Moves the bands smoothly up and down, each by about `size` bands."""

    def change(self, clips: Clips, chosen: tf.Tensor, seed: tf.Tensor, _: int | None) -> Clips:
        places, orders = (
            np.arange(clips.values.shape[-1], dtype=np.float32),
            np.arange(1, 5)[:, None],
        )
        waves = np.sin(np.pi * orders * places / places[-1])
        sources = places + _blends(waves * self._size / orders, chosen, seed)
        distances = tf.abs(tf.clip_by_value(sources, 0, places[-1])[:, None] - places[:, None])
        return clips._replace(values=clips.values @ tf.maximum(1 - distances, 0))


def _blends(waves: np.ndarray, chosen: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Returns a random sum of the waves for each clip."""
    return tf.random.stateless_normal([tf.size(chosen), len(waves)], seed) @ waves.astype(
        np.float32
    )
