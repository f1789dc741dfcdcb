"""Brings a recording to the stored form: channels, sample rate and encoding."""

import itertools
from collections.abc import Iterator

import numpy as np
import soxr

from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding.recording import Recording, check_limits

SOUND_LOST = "sound-lost"
# Decoders overshoot full scale a little. Far beyond it, floats are on an integer's scale.
LOUDEST_FLOAT = 16
_FULL_SCALE = np.float32(32768)
# White noise keeps a third of its power from 48 to 16 kHz, and is no cause for a warning. With
# under a hundredth, what is left is the background.
_USUAL_POWER_KEPT, _LEAST_POWER_KEPT = 0.3, 0.01
_POWER_STEP, _SAMPLES_JUDGED = 31, 1 << 19
# Below this peak, 16 bits leave a sound three of its own or fewer.
_FAINTEST_PEAK = 4 / 32768
# These turn silence into faint noise, which is no sound to keep.
_LOSSY = ("mp3", "mp2", "mpeg", "vorbis", "opus", "aac", "wma", "ac3", "eac3", "amr")


def channel_count(recording: Recording, channels: int | str) -> int:
    return recording.channels if channels == "keep" else 1


def conform(
    recording: Recording, *, rate: int | None, channels: int | str, encoding: str
) -> Iterator[np.ndarray]:
    """Yields [frames, channels] blocks: int16 for "pcm16", else float32 where 1 is full scale.

    The samples do not depend on where the blocks begin and end. 16-bit audio that needs no
    change is passed on untouched. If the sound is lost on the way, it ends in a DecodeError.
    """
    blocks = _counted(recording)
    if encoding == "pcm16":
        blocks = fit_for_16_bits(blocks, recording.codec)
    if channels == "mono" and recording.channels > 1:
        blocks = _mixed(blocks, recording)
    elif isinstance(channels, int):
        blocks = (_picked(block, channels) for block in blocks)
    if rate is not None and rate != recording.rate:
        blocks = _resampled(blocks, recording, rate, channel_count(recording, channels))
    empty = True
    for block in blocks:
        if len(block):
            empty = False
            yield _encoded(block, encoding)
    if empty:
        raise DecodeError("it holds no samples. Record it again, or remove it.", "empty")


def fit_for_16_bits(blocks: Iterator[np.ndarray], codec: str) -> Iterator[np.ndarray]:
    """Passes blocks on. Raises if they are far over full scale, or if rounding would erase them."""
    peak, is_exact = 0.0, True
    for block in blocks:
        if block.dtype != np.int16 and block.size:
            peak = max(peak, float(block.max()), -float(block.min()))
            if LOUDEST_FLOAT < peak < np.inf:
                raise DecodeError(
                    f"its samples reach {peak:,.0f}, where full scale is 1. Divide them by 32,768 "
                    "if they are on the scale of 16-bit integers.",
                    SOUND_LOST,
                )
            if peak < _FAINTEST_PEAK:
                is_exact &= not np.any(block * _FULL_SCALE % 1)
        yield block
    if 0 < peak < _FAINTEST_PEAK and not is_exact and not codec.startswith(_LOSSY):
        raise DecodeError(
            f"it peaks at {20 * np.log10(peak):.0f} dBFS, which 16 bits would turn to silence. "
            "Make it louder, or ingest and train with --encoding float32.",
            SOUND_LOST,
        )


def as_float(block: np.ndarray) -> np.ndarray:
    if block.dtype == np.float32:
        return block
    return np.multiply(block, 1 / _FULL_SCALE, dtype=np.float32)


def _counted(recording: Recording) -> Iterator[np.ndarray]:
    frames = 0
    for block in recording.blocks:
        frames += len(block)
        check_limits(recording.rate, recording.channels, frames)
        yield block


def _picked(block: np.ndarray, channel: int) -> np.ndarray:
    if channel >= block.shape[1]:
        raise DecodeError(
            f"it has no channel {channel}, only {block.shape[1]} (numbered from 0). Choose another "
            "with channels (--channels).",
            "channels",
        )
    return np.ascontiguousarray(block[:, channel : channel + 1])


def _mixed(blocks: Iterator[np.ndarray], recording: Recording) -> Iterator[np.ndarray]:
    """Mixes the channels. If they cancel at the recording's start, the loudest is taken alone."""
    count, head, frames = recording.channels, [], _SAMPLES_JUDGED // recording.channels
    for block in blocks:
        head.append(block.copy())
        if sum(map(len, head)) >= frames:
            break
    if not head:
        return
    start = np.concatenate([as_float(block) for block in head] if head[1:] else head)
    start = as_float(start[:frames:_POWER_STEP])
    before, after = _Power(), _Power()
    before.add(start)
    after.add(start.mean(axis=1))
    blocks = itertools.chain(head, blocks)
    # Unrelated channels keep 1 / count of their power. Only cancelling keeps less.
    if before.fell_to(after, 0.5 / count):
        loudest = int(np.square(start).sum(axis=0).argmax())
        recording.warnings.append(("cancelled", "One channel was taken, as mixing cancels them"))
        yield from (_picked(block, loudest) for block in blocks)
        return
    before, after = _Power(), _Power()
    for block in blocks:
        # Adding columns is many times faster than a mean along the short axis.
        total = block[:, 0].astype(np.float32)
        for channel in range(1, count):
            total += block[:, channel]
        total /= count * (_FULL_SCALE if block.dtype == np.int16 else 1)
        before.add(as_float(block[::_POWER_STEP]))
        after.add(total[::_POWER_STEP])
        yield total[:, None]
    if before.fell_to(after, 0.25 / count):
        raise DecodeError(
            "its channels cancel when they are mixed. Pick one with channels (--channels 0).",
            SOUND_LOST,
        )


def _resampled(
    blocks: Iterator[np.ndarray], recording: Recording, rate: int, channels: int
) -> Iterator[np.ndarray]:
    stream = soxr.ResampleStream(recording.rate, rate, channels, dtype="float32", quality="HQ")
    # Small steps stay in the processor's cache, and keep upsampling from swelling a block.
    step = max(1, min(65_536, 262_144 * recording.rate // rate) // channels)
    before, after = _Power(), _Power()
    for block in blocks:
        for start in range(0, len(block), step):
            yield after.add(
                stream.resample_chunk(before.add(as_float(block[start : start + step])))
            )
    yield after.add(stream.resample_chunk(np.zeros((0, channels), np.float32), last=True))
    if rate < recording.rate and before.fell_to(after, _LEAST_POWER_KEPT):
        raise DecodeError(
            f"nearly all of its sound is above {rate // 2:,} Hz, which a rate of {rate:,} Hz "
            f"cannot hold. Ingest and train with --sample-rate {recording.rate}.",
            SOUND_LOST,
        )
    if rate < recording.rate and before.fell_to(after, _USUAL_POWER_KEPT):
        message = f"Much of their sound is above {rate // 2:,} Hz; a higher --sample-rate keeps it"
        recording.warnings.append(("filtered-out", message))


class _Power:
    """The mean square of the samples seen."""

    def __init__(self) -> None:
        self._energy, self._count = 0.0, 0

    def add(self, samples: np.ndarray) -> np.ndarray:
        self._energy += float(np.vdot(samples, samples))
        self._count += samples.size
        return samples

    def fell_to(self, later: "_Power", share: float) -> bool:
        """Says whether `later` has less than a share of this power. Silence has none to lose."""
        before, after = (power._energy / max(1, power._count) for power in (self, later))
        return before > _FAINTEST_PEAK**2 and after < share * before


def _encoded(block: np.ndarray, encoding: str) -> np.ndarray:
    if block.dtype == np.int16:
        return block if encoding == "pcm16" else as_float(block)
    if not (np.isfinite(block.min()) and np.isfinite(block.max())):
        raise DecodeError("it holds NaN or infinite samples. Export it again.", "not-finite")
    if encoding == "float32":
        return block.copy()
    block = np.clip(block, -1, 1)
    block *= _FULL_SCALE
    return np.minimum(np.rint(block, out=block), 32767, out=block).astype(np.int16)
