"""A clip's fingerprint, which survives a change of level, rate or codec.

The spectrum of a whole clip is jagged, and two takes of one sound are jagged in unrelated ways.
The fingerprint notes which of each two neighbouring frequencies is the stronger. A gain, a filter
or a codec's delay changes few of those bits. docs/splits.md gives the rules and the limits.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xxhash

BITS = 320
# The spectrum is taken every 10 Hz. The bits cover 100 to 3,300 Hz, which a telephone keeps.
_STEP_HERTZ, _FIRST_BIN, _BINS, _LOWEST_RATE = 10, 10, 800, 8000
_BAND_STARTS, _LOWER_BANDS = [30, 50, 70, 100, 140, 190, 250, 330, 400, 500, 600, 700], 7
# A clip is faded at each end, since a sudden edge would fill the spectrum with its own pattern.
_FADE_SECONDS = 0.01

DTYPE = np.dtype([
    ("bits", "u1", BITS // 8),
    ("digest", "<u8"),  # Of the samples. It is 0 for digital silence, which is no clip's copy.
    ("seconds", "<f4"),
    ("bands", "i1", len(_BAND_STARTS)),  # In dB, beside the sum of the lower ones.
    ("sketch", "i1", 8),  # Random projections of the waveform, which compare as it would.
    ("is_plain", "?"),  # A tone, a sweep or a click, whose bits may be another clip's too.
])  # fmt: skip

# Codecs change about 35 bits. The nearest two takes in the public corpora differ in 84.
MOST_WRONG_BITS = 68
# Codecs pad a clip by up to this much.
_MOST_PADDING_SECONDS, _SAME_SECONDS, _LEAST_LIKENESS = 0.3, 0.001, 0.995
# A plain clip's strong frequencies stand far above the rest, or its spectrum is smooth or regular.
_MOST_CONTRAST, _LEAST_ROUGHNESS, _MOST_REGULARITY, _LONGEST_PATTERN = 1600, 2.5, 0.8, 12
_BAND_DB, _FAINT_DB, _EMPTY_DB = 6, -25, -30
_ONES = np.array([number.bit_count() for number in range(256)], np.uint8)


class Draft(NamedTuple):
    """What a fingerprint needs of a clip. The rest of the work is quicker for many at once."""

    spectrum: np.ndarray
    digest: int
    seconds: float


def draft(samples: np.ndarray, rate: int, digest: str | None = None) -> Draft:
    """Takes int16 or float samples of [frames, channels], and their XXH3-128 if it is known."""
    period, step, fade = _folding(max(rate, _LOWEST_RATE))
    folded = _folded(samples[:, 0], period, fade)
    for channel in range(1, samples.shape[1]):
        folded += _folded(samples[:, channel], period, fade)
    spectrum = np.fft.rfft(folded)[: _BINS * step : step]
    if not (spectrum[_FIRST_BIN] or samples.any()):
        return Draft(spectrum, 0, len(samples) / rate)
    digest = digest or xxhash.xxh3_128_hexdigest(samples.tobytes())
    return Draft(spectrum, int(digest[:16], 16) | 1, len(samples) / rate)


def finished(drafts: Sequence[Draft]) -> np.ndarray:
    """Returns an array of `DTYPE`."""
    prints, spectra = np.zeros(len(drafts), DTYPE), np.zeros((len(drafts), _BINS), complex)
    for row, each in zip(spectra, drafts, strict=True):
        row[1 : len(each.spectrum)] = each.spectrum[1:]
    spectra[~np.isfinite(spectra).all(1)] = 0
    power = spectra.real**2 + spectra.imag**2
    total = power.sum(1, keepdims=True) + 1e-200
    power += 1e-14 * total
    covered = power[:, _FIRST_BIN : _FIRST_BIN + BITS + 1]
    ratios = covered[:, 1:] / covered[:, :-1]
    bands = np.add.reduceat(power, _BAND_STARTS, axis=1)
    bands /= bands[:, :_LOWER_BANDS].sum(1, keepdims=True)
    sketch = np.einsum("cb,pb->cp", spectra.view(float), _projections())
    low, high = np.partition(ratios, [BITS // 4, -BITS // 4])[:, [BITS // 4, -BITS // 4]].T
    typical, bits = np.partition(covered, BITS // 2)[:, BITS // 2], ratios > 1
    repeats = [(bits[:, lag:] == bits[:, :-lag]).mean(1) for lag in range(1, _LONGEST_PATTERN + 1)]
    prints["bits"] = np.packbits(bits, axis=1)
    prints["digest"] = [each.digest for each in drafts]
    prints["seconds"] = [each.seconds for each in drafts]
    prints["bands"] = np.rint(10 * np.log10(bands)).clip(-127, 127)
    prints["sketch"] = np.rint(127 * sketch / (np.abs(sketch).max(1, keepdims=True) + 1e-200))
    prints["is_plain"] = (
        (total[:, 0] > _MOST_CONTRAST * BITS * typical)
        | (high < _LEAST_ROUGHNESS * low)
        | (np.max(repeats, 0) > _MOST_REGULARITY)
    )
    return prints


def are_copies(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compares two arrays of `DTYPE`, pair by pair."""
    apart = np.abs(first["seconds"] - second["seconds"])
    likeness = _cosine(first["sketch"].astype(np.float32), second["sketch"].astype(np.float32))
    is_near = np.where(
        first["is_plain"] | second["is_plain"],
        (apart <= _SAME_SECONDS) & (likeness >= _LEAST_LIKENESS),
        apart <= _MOST_PADDING_SECONDS,
    )
    is_near &= wrong_bits(first["bits"], second["bits"]) <= MOST_WRONG_BITS
    is_near &= _have_like_bands(first["bands"].astype(np.int16), second["bands"].astype(np.int16))
    is_heard = (first["digest"] != 0) & (second["digest"] != 0)
    return is_heard & (is_near | (first["digest"] == second["digest"]))


def wrong_bits(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _ONES[first ^ second].sum(-1)


def _cosine(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(-1) / np.sqrt(np.maximum((a * a).sum(-1) * (b * b).sum(-1), 1))


def _have_like_bands(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Tells apart two sounds that were mixed into the same background."""
    more = np.maximum(first, _FAINT_DB) - np.maximum(second, _FAINT_DB)
    # A clip with nothing at the top may have been through a lower rate, and lack any upper band.
    more[np.minimum(first[:, -1], second[:, -1]) < _EMPTY_DB, _LOWER_BANDS:] = 0
    # Codecs often cut off part of the top band.
    more[:, -1] = np.where(np.maximum(first[:, -1], second[:, -1]) < 0, 0, more[:, -1])
    return (np.abs(more) <= _BAND_DB).all(-1)


@functools.cache
def _projections() -> np.ndarray:
    # Not NumPy's random numbers, which may change with its version.
    hashes = [xxhash.xxh32_intdigest(b"%d" % number) for number in range(8 * 2 * _BINS)]
    return np.reshape(hashes, (8, -1)) / 2**31 - 1


@functools.lru_cache(maxsize=16)
def _folding(rate: int) -> tuple[int, int, np.ndarray]:
    """Returns the samples in a period, its bins in 10 Hz, and what a fade takes away."""
    shared, length = math.gcd(rate, _STEP_HERTZ), round(_FADE_SECONDS * rate)
    fade = np.cos(np.pi / 2 * (np.arange(length) + 0.5) / length) ** 2
    return rate // shared, _STEP_HERTZ // shared, fade


def _folded(samples: np.ndarray, period: int, fade: np.ndarray) -> np.ndarray:
    """Adds up the clip's tenths of a second. The sum has the clip's spectrum at every 10 Hz."""
    count = len(samples)
    whole, fade = count - count % period, fade[: count // 2]
    wide = np.int32 if samples.dtype == np.int16 and count < period << 16 else np.float64
    folded = np.add.reduce(samples[:whole].reshape(-1, period), 0, wide).astype(float)
    if whole < count:
        folded[: count - whole] += samples[whole:]
    folded[: len(fade)] -= samples[: len(fade)] * fade
    # The last fade may run past the period's end, and then goes on at its start.
    tail, start = samples[count - len(fade) :] * fade[::-1], (count - len(fade)) % period
    folded[start : start + len(fade)] -= tail[: period - start]
    if start + len(fade) > period:
        folded[: start + len(fade) - period] -= tail[period - start :]
    return folded
