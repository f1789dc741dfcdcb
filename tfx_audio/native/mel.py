"""The constants behind log-mel and MFCC, which TensorFlow, NumPy and the extension share."""

import numpy as np

from tfx_audio.common.checks import whole_number
from tfx_audio.common.errors import OptionError

# Slaney's scale, which librosa uses: linear up to 1 kHz, and logarithmic above.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


def _to_mel(hertz: float) -> float:
    if hertz < _KNEE_HZ:
        return hertz * _KNEE_MEL / _KNEE_HZ
    return float(_KNEE_MEL + np.log(hertz / _KNEE_HZ) / _LOG_STEP)


def window_and_hop(sample_rate: int, window: int | None, hop: int | None) -> tuple[int, int]:
    """Fills in the usual 25 ms and 10 ms."""
    whole_number("sample_rate", sample_rate, least=100)
    return (
        whole_number("window", round(sample_rate * 0.025) if window is None else window),
        whole_number("hop", round(sample_rate * 0.010) if hop is None else hop),
    )


def hann(window: int) -> np.ndarray:
    return np.hanning(window + 1)[:-1].astype(np.float32)


def filter_bank(
    sample_rate: int, window: int, mels: int, low_hz: float, high_hz: float
) -> np.ndarray:
    """Returns [window // 2 + 1, mels] triangular filters, each of unit area."""
    if not 0 <= low_hz < high_hz <= sample_rate / 2:
        raise OptionError(
            f"low_hz is {low_hz:g} and high_hz is {high_hz:g}; they must rise from 0 to at most "
            f"half the sample rate, {sample_rate / 2:g}."
        )
    scale = np.linspace(_to_mel(low_hz), _to_mel(high_hz), mels + 2)
    edges = np.where(
        scale < _KNEE_MEL,
        scale * _KNEE_HZ / _KNEE_MEL,
        _KNEE_HZ * np.exp((scale - _KNEE_MEL) * _LOG_STEP),
    )
    bins = np.fft.rfftfreq(window, 1 / sample_rate)
    filters = [
        np.interp(bins, edges[n : n + 3], [0, 2 / (edges[n + 2] - edges[n]), 0])
        for n in range(mels)
    ]
    return np.stack(filters, axis=1).astype(np.float32)


def cosine_basis(mels: int, coefficients: int) -> np.ndarray:
    """Returns the first columns of the orthonormal DCT-II, as [mels, coefficients]."""
    if coefficients > mels:
        raise OptionError(f"coefficients is {coefficients}, but cannot exceed mels, {mels}.")
    basis = np.cos(np.pi / mels * np.outer(np.arange(mels) + 0.5, np.arange(coefficients)))
    return np.asarray(basis / np.linalg.norm(basis, axis=0), np.float32)
