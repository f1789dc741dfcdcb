"""Chooses a decoder by a file's content, never by its name."""

import importlib.metadata
import io
from collections.abc import Iterator, Mapping
from typing import IO

import numpy as np
import soundfile

from tfx_audio.common.checks import MIB
from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding import ffmpeg, flac, headers, sndfile
from tfx_audio.decoding.recording import Recording

_MP3_TRAILERS = (b"TAG", b"APETAGEX", b"LYRICSBEGIN")


def open_recordings(
    file: IO[bytes],
    *,
    block_bytes: int = 2 * MIB,
    payload_types: Mapping[int, str] | None = None,
    join_calls: bool = False,
) -> list[Recording]:
    """Returns what a seekable file holds: one recording, or one for each stream of a capture.

    The file must stay open while they are read, one after the other.
    """
    size = file.seek(0, io.SEEK_END)
    if not size:
        raise DecodeError("the file is empty. Copy it again, or remove it.", "empty")
    container = headers.container(file)
    if container == "capture":
        from tfx_audio.decoding.calls import streams

        return streams.open_recordings(file, block_bytes, payload_types, join_calls)
    if container == "flac" and (recording := flac.open_recording(file, size)):
        return [recording]
    patch = headers.check_length(file, container, size)
    # libsndfile would stop, with no error, where the first stream of a chain ends.
    if container == "ogg" and headers.is_chained_ogg(file, size):
        return [ffmpeg.open_recording(file, container, 0, block_bytes)]
    try:
        recording = sndfile.open_recording(file, patch, block_bytes)
    except sndfile.UnsupportedError as error:
        if container is None:
            raise DecodeError(
                f"it is not audio in any format that we read ({error}). Convert it to WAV or "
                "FLAC, or remove it."
            ) from None
        return [ffmpeg.open_recording(file, container, headers.flac_frames(file), block_bytes)]
    if recording.codec == "mp3" and container != "wav":
        recording.blocks = _to_end_of_mp3(recording, recording.blocks, file, block_bytes)
    return [recording]


def _to_end_of_mp3(
    recording: Recording, blocks: Iterator[np.ndarray], file: IO[bytes], block_bytes: int
) -> Iterator[np.ndarray]:
    """Goes on with FFmpeg where libsndfile stops early.

    It does, with no error, at a change of channel mode and at the length that it estimated.
    """
    done = 0
    for block in blocks:
        done += len(block)
        yield block
    rest = file.read(4096)
    if len(rest) <= 128 or rest.startswith(_MP3_TRAILERS) or b"\xff" not in rest:
        return
    again = ffmpeg.open_recording(file, "mp3", 0, block_bytes)
    if (again.rate, again.channels) != (recording.rate, recording.channels):
        raise DecodeError("its frames disagree on the format. Convert it to WAV or FLAC.")
    for block in again.blocks:
        if len(block) > done:
            yield block[done:]
        done = max(0, done - len(block))
    recording.warnings += again.warnings


def decoder_versions() -> dict[str, str]:
    """Names everything that can change a decoded sample."""
    versions = {"libsndfile": soundfile.__libsndfile_version__}
    for package in ("soxr", "av"):
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = "absent"
    return versions
