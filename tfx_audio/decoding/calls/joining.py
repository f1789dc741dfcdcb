"""Puts a call's two directions side by side."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfx_audio.decoding.conform import conform
from tfx_audio.decoding.cutting import pieces
from tfx_audio.decoding.recording import Recording, check_limits, silence

_STEP_FRAMES = 32_768


def join(sides: list[tuple[Recording, float]]) -> Recording:
    """Returns two channels from recordings and their delays in seconds. One may be missing."""
    recordings = [recording for recording, _ in sides]
    name = "+".join(recording.name for recording in recordings)
    joined = Recording(
        rate=max(recording.rate for recording in recordings),
        channels=2,
        codec="+".join(dict.fromkeys(recording.codec for recording in recordings)),
        blocks=iter(()),
        name=name,
        features={
            "ssrc": "+".join(recording.features["ssrc"] for recording in recordings),
            "loss": max(recording.features["loss"] for recording in recordings),
        },
    )
    joined.blocks = _blocks(sides, joined)
    return joined


def _blocks(sides: list[tuple[Recording, float]], joined: Recording) -> Iterator[np.ndarray]:
    def steps(recording: Recording, delay: float) -> Iterator[Any]:
        check_limits(joined.rate, 1, round(delay * joined.rate))
        blocks = conform(recording, rate=joined.rate, channels="mono", encoding="float32")
        delayed = itertools.chain(silence(round(delay * joined.rate), 1, np.float32), blocks)
        return pieces(delayed, _STEP_FRAMES)

    for pair in itertools.zip_longest(*itertools.starmap(steps, sides), fillvalue=np.zeros((0, 1))):
        block = np.zeros((max(map(len, pair)), 2), np.float32)
        for channel, samples in enumerate(pair):
            block[: len(samples), channel] = samples[:, 0]
        yield block
    joined.warnings += dict.fromkeys(
        warning for recording, _ in sides for warning in recording.warnings
    )
    if len(sides) == 1:
        joined.warnings.append(
            ("one-way-call", "Only one direction was found, so the second channel is silent")
        )
