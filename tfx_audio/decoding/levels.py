"""Measures a clip, so that reports and validation never need to read its audio."""

from typing import NamedTuple

import numpy as np

from tfx_audio.native import extension

SILENCE_RMS = 0.001  # -60 dBFS
_FRAMES_PER_SECOND = 50
_STEP_SAMPLES = 1 << 15
# Up to here float64 holds a sum of squares of int16 exactly, so both paths give the same bits.
_MOST_EXACT_SAMPLES = 1 << 23


class Levels(NamedTuple):
    rms: float
    peak: float
    clipped_fraction: float
    silent_fraction: float


def measure(samples: np.ndarray, rate: int) -> Levels:
    """Returns the levels of [frames, channels] samples, int16 or float32.

    A sample is clipped at 16-bit full scale. Silence is counted in frames of 20 ms.
    """
    flat = np.ascontiguousarray(samples).reshape(-1)
    count, is_pcm16 = len(flat), flat.dtype == np.int16
    scale = 32768.0 if is_pcm16 else 1.0
    frame = max(1, rate // _FRAMES_PER_SECOND) * samples.shape[1]
    floor = (SILENCE_RMS * scale) ** 2
    energy, peak, clipped, silent = (
        extension.kernels.levels(flat, frame, floor)
        if extension.is_built and is_pcm16 and count <= _MOST_EXACT_SAMPLES and flat.flags.aligned
        else _totals(flat, frame, floor, 32767 / 32768 * scale)
    )
    return Levels((energy / count) ** 0.5 / scale, peak / scale, clipped / count, silent / count)


def _totals(
    flat: np.ndarray, frame: int, floor: float, limit: float
) -> tuple[float, float, int, int]:
    """Returns the sum of squares, the peak, and how many samples are clipped and silent."""
    whole = len(flat) - len(flat) % frame
    frames = flat[:whole].reshape(-1, frame)
    energies = np.empty(len(frames))
    step = max(1, _STEP_SAMPLES // frame)
    for start in range(0, len(frames), step):
        part = frames[start : start + step].astype(np.float64)
        np.einsum("ij,ij->i", part, part, out=energies[start : start + step])
    energy = float(np.add.reduce(energies))
    silent = int(np.count_nonzero(energies < floor * frame)) * frame
    if whole < len(flat):
        tail = float(np.square(flat[whole:], dtype=np.float64).sum())
        energy += tail
        silent += (len(flat) - whole) * (tail < floor * (len(flat) - whole))

    peak = max(float(np.maximum.reduce(flat)), -float(np.minimum.reduce(flat)))
    clipped = 0
    if peak >= limit:
        clipped = int(np.count_nonzero(flat >= limit) + np.count_nonzero(flat <= -limit))
    return energy, peak, clipped, silent
