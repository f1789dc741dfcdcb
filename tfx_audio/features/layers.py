"""Log-mel and MFCC as Keras layers, for a model that takes waveforms."""

from typing import Any

import keras
import tensorflow as tf

from tfx_audio.features import named, spectral


class _Spectral(keras.layers.Layer):
    """Computes in float32 whatever the policy, since half precision loses the quiet bands."""

    def __init__(self, kind: str, width: int, options: dict[str, Any], **layer: Any) -> None:
        super().__init__(**{"dtype": "float32"} | layer | {"autocast": False})
        self._options, self._width = tuple(options.items()), width
        self._function, settled = named.resolve(kind, **options)
        self._window, self._hop = settled["window"], settled["hop"]
        # So that wrong options fail here, and not inside a graph.
        self.call(tf.zeros([self._window]))

    def call(self, waveform: Any) -> tf.Tensor:
        return self._function(waveform, **dict(self._options))

    def compute_output_spec(self, waveform: Any) -> Any:
        return keras.KerasTensor(self.compute_output_shape(waveform.shape), "float32")

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        *batch, time = input_shape
        return (*batch, spectral.static_frame_count(time, self._window, self._hop), self._width)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable, **dict(self._options)}


@keras.saving.register_keras_serializable("tfx_audio")
class LogMel(_Spectral):
    """`log_mel` as a layer, with its options: [..., time] gives [..., frames, mels].

    Args:
        sample_rate, window, hop, mels, low_hz, high_hz, floor: As for `log_mel`.
        **layer: Those of any Keras layer, such as `name`.

    Examples:
        >>> features.LogMel(mels=40)(tf.zeros([2, 16_000])).shape
        TensorShape([2, 98, 40])
    """

    def __init__(
        self,
        *,
        sample_rate: int = 16_000,
        window: int | None = None,
        hop: int | None = None,
        mels: int = 64,
        low_hz: float = 0.0,
        high_hz: float | None = None,
        floor: float = 1e-10,
        **layer: Any,
    ) -> None:
        super().__init__("log_mel", mels, _options_in(locals()), **layer)


@keras.saving.register_keras_serializable("tfx_audio")
class MFCC(_Spectral):
    """`mfcc` as a layer, with its options: [..., time] gives [..., frames, coefficients].

    Args:
        sample_rate, coefficients, window, hop, mels, low_hz, high_hz, floor: As for `mfcc`.
        **layer: Those of any Keras layer, such as `name`.

    Examples:
        >>> features.MFCC(coefficients=13)(tf.zeros([2, 16_000])).shape
        TensorShape([2, 98, 13])
    """

    def __init__(
        self,
        *,
        sample_rate: int = 16_000,
        coefficients: int = 20,
        window: int | None = None,
        hop: int | None = None,
        mels: int = 64,
        low_hz: float = 0.0,
        high_hz: float | None = None,
        floor: float = 1e-10,
        **layer: Any,
    ) -> None:
        super().__init__("mfcc", coefficients, _options_in(locals()), **layer)


def _options_in(arguments: dict[str, Any]) -> dict[str, Any]:
    return {n: value for n, value in arguments.items() if n not in ("self", "layer", "__class__")}
