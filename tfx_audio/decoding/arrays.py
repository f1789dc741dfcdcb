"""Samples that a caller already holds."""

from typing import Any

import numpy as np

from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding.conform import LOUDEST_FLOAT
from tfx_audio.decoding.options import MAX_CHANNELS
from tfx_audio.decoding.recording import Recording, check_limits

_BLOCK_SAMPLES = 1 << 19


def is_pair(audio: Any) -> bool:
    """Says whether this is `(samples, rate)`."""
    return (
        isinstance(audio, tuple | list)
        and len(audio) == 2
        and isinstance(audio[1], int | float | np.number)
        and bool(np.ndim(audio[0]))
    )


def checked(audio: Any, rate: Any) -> tuple[np.ndarray, int]:
    """Returns floats, int16 or int32 as [frames] or [frames, channels], and their rate."""
    try:
        samples, rate = np.asarray(audio), float(rate)
        is_usable = samples.ndim in (1, 2) and rate.is_integer()
    except (TypeError, ValueError):
        is_usable = False
    if not is_usable:
        raise DecodeError(
            "its audio is not a path, bytes, or samples with their rate. Give (samples, rate).",
            "manifest",
        )
    if samples.ndim == 2 and len(samples) <= MAX_CHANNELS < samples.shape[1]:
        samples = samples.T
    check_limits(int(rate), samples.shape[1] if samples.ndim == 2 else 1)
    is_float = samples.dtype.kind == "f" and not (
        max(samples.max(initial=0), -samples.min(initial=0)) > LOUDEST_FLOAT
    )
    if not is_float and samples.dtype not in (np.int16, np.int32):
        raise DecodeError(
            f"the scale of its {samples.dtype} samples is not clear. Give floats from -1 to 1, "
            "int16 or int32.",
            "limit",
        )
    return samples, int(rate)


def recording_of(audio: Any, rate: Any) -> Recording:
    """Returns the samples as a decoder would, a block at a time."""
    samples, rate = checked(audio, rate)
    samples = samples[:, None] if samples.ndim == 1 else samples
    scale = np.float32(2.0 ** (1 - 8 * samples.itemsize) if samples.dtype.kind == "i" else 1)
    step = max(1, _BLOCK_SAMPLES // samples.shape[1])
    blocks = (
        np.multiply(samples[start : start + step], scale, dtype=np.float32, order="C")
        for start in range(0, len(samples), step)
    )
    return Recording(rate, samples.shape[1], "", blocks)
