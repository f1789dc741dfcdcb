"""What libsndfile gets wrong about MP3, which FFmpeg then reads."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from tfx_audio.common.checks import MIB
from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding import ffmpeg, headers
from tfx_audio.decoding.recording import Recording

_TRAILERS = (b"TAG", b"APETAGEX", b"LYRICSBEGIN")
_SYNC = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
_FRAMES_TO_BELIEVE = 4
# Layer III's bit rates in kbit/s, for MPEG-1 and for the later versions.
_BIT_RATES = ((32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
              (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160))  # fmt: skip


def first_frame(file: IO[bytes]) -> int | None:
    """Finds a run of frames after padding or part of a frame. FFmpeg would decode any noise."""
    head = headers.read_at(file, 0, MIB)
    for found in _SYNC.finditer(head):
        at, frames = found.start(), 0
        while frames < _FRAMES_TO_BELIEVE and (size := _frame_bytes(head[at : at + 3])):
            at, frames = at + size, frames + 1
        if frames == _FRAMES_TO_BELIEVE:
            return found.start()
    return None


def _frame_bytes(head: bytes) -> int:
    if len(head) < 3 or not _SYNC.match(head):
        return 0
    version, bits, rate = head[1] >> 3 & 3, head[2] >> 4, head[2] >> 2 & 3
    if bits in (0, 15) or rate == 3:
        return 0
    hertz = (44_100, 48_000, 32_000)[rate] // {3: 1, 2: 2, 0: 4}[version]
    per_kilobit = 144_000 if version == 3 else 72_000
    return per_kilobit * _BIT_RATES[version != 3][bits - 1] // hertz + (head[2] >> 1 & 1)


def to_end(
    recording: Recording, blocks: Iterator[np.ndarray], file: IO[bytes], block_bytes: int
) -> Iterator[np.ndarray]:
    """Goes on with FFmpeg where libsndfile stops early.

    It does so with no error at a change of channel mode and at the length that it estimated, and
    with one at a frame that it cannot follow.
    """
    done = 0
    try:
        for block in blocks:
            done += len(block)
            yield block
    except DecodeError as error:
        if error.cause != "truncated":
            raise
        recording.warnings.append(ffmpeg.SKIPPED_FRAMES)
    else:
        rest = file.read(4096)
        if done and (len(rest) <= 128 or rest.startswith(_TRAILERS) or b"\xff" not in rest):
            return
    again = ffmpeg.open_recording(file, "mp3", 0, block_bytes)
    if (again.rate, again.channels) != (recording.rate, recording.channels):
        raise DecodeError("its frames disagree on the format. Convert it to WAV or FLAC.")
    for block in again.blocks:
        if len(block) > done:
            yield block[done:]
        done = max(0, done - len(block))
    recording.warnings += [w for w in again.warnings if w not in recording.warnings]
