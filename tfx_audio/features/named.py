"""The only map from a feature's name to its function."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfx_audio.common.checks import one_of
from tfx_audio.features import spectral
from tfx_audio.native import mel


def _frames(waveform: tf.Tensor, *, sample_rate: int, window: int, **options: Any) -> tf.Tensor:
    return spectral.frame(spectral.at_least(waveform, window), window=window, **options)


_FUNCTIONS: dict[str, Any] = {"frames": _frames, "log_mel": spectral.log_mel, "mfcc": spectral.mfcc}


def resolve(name: str, **options: Any) -> tuple[Callable[..., tf.Tensor], dict[str, Any]]:
    """Returns a function of a waveform, and its options with the rate, window and hop filled in."""
    one_of("features", name, tuple(_FUNCTIONS))
    rate = options.setdefault("sample_rate", 16_000)
    window, hop = mel.window_and_hop(rate, options.get("window"), options.get("hop"))
    return _FUNCTIONS[name], options | {"window": window, "hop": hop}
