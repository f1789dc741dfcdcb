"""A pretrained encoder as a step of a preprocessing_fn."""

import functools
from collections.abc import Sequence

import tensorflow as tf
import tensorflow_transform as tft

from tfx_audio.common.errors import OptionError
from tfx_audio.features.piecewise import concatenated
from tfx_audio.features.whisper import Encoder
from tfx_audio.features.whisper_checkpoint import Checkpoint

_POOLS = (1, 2, 4, 8)


def encode(
    waveforms: tf.RaggedTensor, encoder: str, *, depths: Sequence[float] = (1.0,), pool: int = 1
) -> tf.RaggedTensor:
    """Returns a frozen Whisper encoder's states, as float32 [batch, (frames), width].

    Each frame of each state has zero mean and unit variance. The weights go into the Transform
    graph, and so into the served model.

    Args:
        waveforms: Audio at 16 kHz, from `decode`.
        encoder: A checkpoint's name on the Hugging Face hub, or its folder.
        depths: The states to join, as shares of the encoder's depth. Early ones suit sounds, and
            late ones words.
        pool: How many frames of 20 ms to average into one: 1, 2, 4 or 8.

    Examples:
        >>> def preprocessing_fn(inputs):
        ...     waveforms = preprocessing.decode(inputs)
        ...     return {"features": preprocessing.encode(waveforms, "openai/whisper-tiny", pool=4)}
    """
    if pool not in _POOLS or not depths or not all(0 <= depth <= 1 for depth in depths):
        raise OptionError(
            f"pool is {pool!r} and depths is {depths!r}. Give one of {_POOLS}, and numbers from 0 "
            "to 1."
        )
    model = tft.make_and_track_object(lambda: _loaded(_opened(encoder), tuple(depths), pool))
    limits, samples = waveforms.row_splits, waveforms.values
    values = concatenated(
        lambda n: model.encode(samples[limits[n] : limits[n + 1]]),
        tf.size(limits) - 1,
        [model.width],
    )
    counts = -(-tf.maximum(waveforms.row_lengths(), 1) // model.hop)
    return tf.RaggedTensor.from_row_lengths(values, counts, validate=False)


@functools.lru_cache(maxsize=4)
def _folder(name: str) -> str:
    return Checkpoint.open(name).folder


def _opened(name: str) -> Checkpoint:
    # Transform traces a dozen times, and the hub need only be asked once.
    return Checkpoint.open(_folder(name))


_loaded = functools.lru_cache(maxsize=1)(Encoder)
