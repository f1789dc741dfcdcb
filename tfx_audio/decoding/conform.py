"""Brings a recording to the stored form: channels, sample rate and encoding."""

from collections.abc import Iterator

import numpy as np
import soxr

from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding.recording import Recording, check_limits

_FULL_SCALE = np.float32(32768)


def channel_count(recording: Recording, channels: int | str) -> int:
    return recording.channels if channels == "keep" else 1


def conform(
    recording: Recording, *, rate: int | None, channels: int | str, encoding: str
) -> Iterator[np.ndarray]:
    """Yields [frames, channels] blocks: int16 for "pcm16", else float32 in [-1, 1].

    The samples do not depend on where the blocks begin and end. 16-bit audio that needs no
    change is passed on untouched.
    """
    blocks: Iterator[np.ndarray] = (_mixed(block, channels) for block in _counted(recording))
    if rate not in (None, recording.rate):
        assert rate is not None
        blocks = _resampled(blocks, recording.rate, rate, channel_count(recording, channels))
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


def _mixed(block: np.ndarray, channels: int | str) -> np.ndarray:
    count = block.shape[1]
    if isinstance(channels, int):
        if channels >= count:
            raise DecodeError(
                f"it has no channel {channels}, only {count} (numbered from 0). Choose another "
                "with channels (--channels).",
                "channels",
            )
        return np.ascontiguousarray(block[:, channels : channels + 1])
    if channels == "keep" or count == 1:
        return block
    # Adding columns is many times faster than a mean along the short axis.
    total = block[:, 0].astype(np.float32)
    for channel in range(1, count):
        total += block[:, channel]
    total /= count * (_FULL_SCALE if block.dtype == np.int16 else 1)
    return total[:, None]


def _resampled(
    blocks: Iterator[np.ndarray], source_rate: int, rate: int, channels: int
) -> Iterator[np.ndarray]:
    stream = soxr.ResampleStream(source_rate, rate, channels, dtype="float32", quality="HQ")
    # Small steps stay in the processor's cache, and keep upsampling from swelling a block.
    step = max(1, min(65_536, 262_144 * source_rate // rate) // channels)
    for block in blocks:
        for start in range(0, len(block), step):
            yield stream.resample_chunk(as_float(block[start : start + step]))
    yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True)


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
