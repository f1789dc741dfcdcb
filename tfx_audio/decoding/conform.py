"""Brings a recording to the stored form: channels, sample rate and encoding."""

from collections.abc import Iterator

import numpy as np
import soxr

from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding.levels import SILENCE_RMS
from tfx_audio.decoding.recording import Recording, check_limits

_FULL_SCALE = np.float32(32768)
# White noise keeps a third of its power from 48 to 16 kHz, and is no cause for a warning.
_LEAST_POWER_KEPT = 0.3
_POWER_STEP = 31


def channel_count(recording: Recording, channels: int | str) -> int:
    return recording.channels if channels == "keep" else 1


def conform(
    recording: Recording, *, rate: int | None, channels: int | str, encoding: str
) -> Iterator[np.ndarray]:
    """Yields [frames, channels] blocks: int16 for "pcm16", else float32 in [-1, 1].

    The samples do not depend on where the blocks begin and end. 16-bit audio that needs no
    change is passed on untouched. If most of the sound is lost, the recording gets a warning.
    """
    blocks = _counted(recording)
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
    before, after, count = _Power(), _Power(), recording.channels
    for block in blocks:
        # Adding columns is many times faster than a mean along the short axis.
        total = block[:, 0].astype(np.float32)
        for channel in range(1, count):
            total += block[:, channel]
        total /= count * (_FULL_SCALE if block.dtype == np.int16 else 1)
        before.add(as_float(block[::_POWER_STEP]))
        after.add(total[::_POWER_STEP])
        yield total[:, None]
    # Unrelated channels keep 1 / count of their power. Only cancelling keeps less.
    if before.fell_to(after, 0.5 / count):
        recording.warnings.append(
            ("cancelled", "Mixing cancelled most of the sound; pick a channel with --channels 0")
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
        message = (
            f"Most of the sound is above {rate // 2:,} Hz, and resampling removed it; raise "
            "--sample-rate"
        )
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
        return before > SILENCE_RMS**2 and after < share * before


def _encoded(block: np.ndarray, encoding: str) -> np.ndarray:
    if block.dtype == np.int16:
        return block if encoding == "pcm16" else as_float(block)
    if not (np.isfinite(block.min()) and np.isfinite(block.max())):
        raise DecodeError("it holds NaN or infinite samples. Export it again.", "not-finite")
    block = np.clip(block, -1, 1)
    if encoding == "float32":
        return block
    block *= _FULL_SCALE
    return np.minimum(np.rint(block, out=block), 32767, out=block).astype(np.int16)
