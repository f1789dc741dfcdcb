"""A clip's fingerprint, which survives a change of level, rate or codec.

The spectrum of a whole clip is jagged, and two takes of one sound are jagged in unrelated ways.
The fingerprint notes which of each two neighbouring frequencies is the stronger. A gain, a filter
or a codec's delay changes few of those bits. docs/splits.md gives the rules and the limits.
"""

import functools
import math
import struct

import numpy as np
import xxhash

from tfx_audio.native import extension

BITS = 320
# The spectrum is taken every 10 Hz. The bits cover 100 to 3,300 Hz, which a telephone keeps.
_STEP_HERTZ, _FIRST_BIN, _BINS, _LOWEST_RATE = 10, 10, 800, 8000
_BAND_STARTS, _LOWER_BANDS = [30, 50, 70, 100, 140, 190, 250, 330, 400, 500, 600, 700], 7
# A clip is faded at each end, since a sudden edge would fill the spectrum with its own pattern.
_FADE_SECONDS = 0.01

DTYPE = np.dtype([
    ("bits", "u1", BITS // 8),
    ("bands", "i1", len(_BAND_STARTS)),  # In dB, beside the sum of the lower ones.
    ("sketch", "i1", 8),  # Random projections of the waveform, which compare as it would.
    ("is_plain", "?"),  # A tone, a sweep or a click, whose bits may be another clip's too.
    ("digest", "<u8"),  # Of the samples. It is 0 for digital silence, which is no clip's copy.
    ("seconds", "<f4"),
])  # fmt: skip
SILENCE = bytes(DTYPE.itemsize)

# Codecs change about 35 bits. The nearest two takes in the public corpora differ in 84.
_MOST_WRONG_BITS = 68
# Codecs pad a clip by up to this much.
_MOST_PADDING_SECONDS, _SAME_SECONDS, _LEAST_LIKENESS = 0.3, 0.001, 0.995
# A clip is plain if half its frequencies are this far below its mean power, or this near their
# neighbours. So is one whose bits repeat, as those of evenly spaced beeps do.
_MOST_CONTRAST, _LEAST_ROUGHNESS, _MOST_REGULARITY, _LONGEST_PATTERN = 1600.0, 1.6, 0.8, 12
_BAND_DB, _FAINT_DB, _EMPTY_DB = 6, -25, -30


def of(samples: np.ndarray, rate: int, digest: str | None = None) -> bytes:
    """Takes int16 or float samples of [frames, channels], and their XXH3-128 if it is known."""
    period, step, fade = _folding(max(rate, _LOWEST_RATE))
    fade = fade[: len(samples) // 2]
    if (
        extension.is_built
        and samples.dtype == np.int16
        and samples.flags.c_contiguous
        and samples.flags.aligned
    ):
        extension.kernels.fold(samples, samples.shape[1], fade, folded := np.empty(period))
    else:
        folded = _folded(samples, period, fade)
    spectrum = np.ascontiguousarray(np.fft.rfft(folded)[: _BINS * step : step])
    if not (spectrum[_FIRST_BIN] or samples.any()):
        return SILENCE
    describe = extension.kernels.describe if extension.is_built else _described
    digest = digest or xxhash.xxh3_128_hexdigest(samples.tobytes())
    described = describe(spectrum, _projections(), _MOST_CONTRAST, _LEAST_ROUGHNESS)
    return described + struct.pack("<Qf", int(digest[:16], 16) | 1, len(samples) / rate)


def _described(
    spectrum: np.ndarray, projections: np.ndarray, contrast: float, roughness: float, /
) -> bytes:
    power = np.zeros(_BINS)
    power[1 : len(spectrum)] = (spectrum.real**2 + spectrum.imag**2)[1:]
    own, next_ = (power[first : first + BITS] for first in (_FIRST_BIN, _FIRST_BIN + 1))
    bands = np.add.reduceat(power, _BAND_STARTS) + (1e-12 * power.sum() + 1e-200)
    sketch = spectrum[1:].view(float) @ projections[2 : 2 * len(spectrum)]
    small = np.r_[
        10 * np.log10(bands / bands[:_LOWER_BANDS].sum()),
        127 * sketch / (np.abs(sketch).max() + 1e-200),
    ]
    is_faint = own * contrast * BITS <= power.sum()
    is_smooth = np.maximum(own, next_) <= roughness * np.minimum(own, next_)
    return (
        np.packbits(next_ > own).tobytes()
        + np.rint(np.nan_to_num(small).clip(-127, 127)).astype(np.int8).tobytes()
        + bytes([bool(2 * max(is_faint.sum(), is_smooth.sum()) > BITS)])
    )


def are_copies(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compares two arrays of `DTYPE`, pair by pair."""
    apart = np.abs(first["seconds"] - second["seconds"])
    likeness = _cosine(first["sketch"].astype(np.float32), second["sketch"].astype(np.float32))
    is_near = np.where(
        _is_plain(first) | _is_plain(second),
        (apart <= _SAME_SECONDS) & (likeness >= _LEAST_LIKENESS),
        apart <= _MOST_PADDING_SECONDS,
    )
    is_near &= wrong_bits(first["bits"], second["bits"]) <= _MOST_WRONG_BITS
    is_near &= _have_like_bands(first["bands"].astype(np.int16), second["bands"].astype(np.int16))
    is_heard = (first["digest"] != 0) & (second["digest"] != 0)
    return is_heard & (is_near | (first["digest"] == second["digest"]))


def wrong_bits(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return ones((first ^ second).view(np.uint64)).sum(-1)


def ones(words: np.ndarray) -> np.ndarray:
    """Counts the bits that are set in each uint64, by adding them in pairs, fours and bytes."""
    odd, pairs, fours, each_byte = (
        np.uint64(int(byte * 8, 16)) for byte in ("55", "33", "0f", "01")
    )
    words = words - (words >> np.uint64(1) & odd)
    words = (words & pairs) + (words >> np.uint64(2) & pairs)
    return (words + (words >> np.uint64(4)) & fours) * each_byte >> np.uint64(56)


def _is_plain(prints: np.ndarray) -> np.ndarray:
    bits = np.unpackbits(prints["bits"], axis=1)
    repeats = [(bits[:, lag:] == bits[:, :-lag]).mean(1) for lag in range(1, _LONGEST_PATTERN + 1)]
    return prints["is_plain"] | (np.max(repeats, 0) > _MOST_REGULARITY)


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
    return np.reshape(hashes, (-1, 8)) / 2**31 - 1


@functools.lru_cache(maxsize=16)
def _folding(rate: int) -> tuple[int, int, np.ndarray]:
    """Returns the samples in a period, its bins in 10 Hz, and what a fade takes away."""
    shared, length = math.gcd(rate, _STEP_HERTZ), round(_FADE_SECONDS * rate)
    fade = np.cos(np.pi / 2 * (np.arange(length) + 0.5) / length) ** 2
    return rate // shared, _STEP_HERTZ // shared, fade


def _folded(samples: np.ndarray, period: int, fade: np.ndarray) -> np.ndarray:
    """Adds up the clip's tenths of a second. The sum has the clip's spectrum at every 10 Hz."""
    count, channels = samples.shape
    whole, faded = count - count % period, len(fade)
    folded = samples[:whole].reshape(-1, period, channels).sum(0, dtype=float).sum(1)
    folded[: count - whole] += samples[whole:].sum(1, dtype=float)
    folded[:faded] -= samples[:faded].sum(1, dtype=float) * fade
    last = np.arange(count - faded, count)
    folded[last % period] -= samples[last].sum(1, dtype=float) * fade[::-1]
    return folded
