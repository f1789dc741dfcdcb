"""What a decoder hands on: a recording whose samples have not been read yet."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding.options import MAX_CHANNELS, MAX_SAMPLE_RATE

MIN_SAMPLE_RATE = 100
MAX_HOURS = 240
_SILENCE_STEP_FRAMES = 32_768


@dataclasses.dataclass
class Recording:
    """A whole audio file, or one stream of a capture.

    Attributes:
        blocks: Arrays of [frames, channels], int16 or float32. Reading may raise DecodeError.
        name: Tells the recordings of one file apart; empty if a file holds just one.
        features: What the source says of the recording, beyond its audio.
        warnings: Pairs of a kind and a message. Reading `blocks` may add more.
    """

    rate: int
    channels: int
    codec: str
    blocks: Iterator[np.ndarray]
    name: str = ""
    features: dict[str, Any] = dataclasses.field(default_factory=dict)
    warnings: list[tuple[str, str]] = dataclasses.field(default_factory=list)


def check_limits(rate: int, channels: int, frames: int = 0) -> None:
    """Refuses what no real recording has, before memory or disk is spent on it."""
    if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
        raise DecodeError(
            f"its sample rate is {rate:,} Hz, outside the limits of {MIN_SAMPLE_RATE} to "
            f"{MAX_SAMPLE_RATE:,}. Fix the header, or resample it first.",
            "limit",
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise DecodeError(
            f"it has {channels} channels, and the limit is {MAX_CHANNELS}. Split it first.", "limit"
        )
    if frames > MAX_HOURS * 3600 * rate:
        raise DecodeError(
            f"it is longer than the limit of {MAX_HOURS} hours. Cut it into several files.", "limit"
        )


def truncated(promised: int, found: int, unit: str = "frames") -> DecodeError:
    return DecodeError(
        f"the header promises {promised:,} {unit} but the file ends after {found:,}. "
        "Copy it again.",
        "truncated",
    )


def silence(frames: int, channels: int, dtype: Any) -> Iterator[np.ndarray]:
    for start in range(0, frames, _SILENCE_STEP_FRAMES):
        yield np.zeros((min(_SILENCE_STEP_FRAMES, frames - start), channels), dtype)
