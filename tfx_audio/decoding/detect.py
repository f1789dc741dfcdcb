"""Chooses a decoder by a file's content. Only a file with no header is known by its name."""

import functools
import importlib.metadata
import io
from collections.abc import Mapping
from typing import IO

import soundfile

from tfx_audio.common.checks import MIB
from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding import ffmpeg, flac, headerless, headers, mp3, sndfile
from tfx_audio.decoding.recording import Recording
from tfx_audio.storage.seekable import Window


def open_recordings(
    file: IO[bytes],
    *,
    name: str = "",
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
    if raw := headerless.form_of(file, name, container, size):
        return [sndfile.open_recording(file, None, block_bytes, raw)]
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
        if container == "wav" and (audio := headers.overlong_wav_audio(file, size)):
            raw = sndfile.samples_form(file)
            return [sndfile.open_recording(_part(file, *audio), None, block_bytes, raw)]
        recording = sndfile.open_recording(file, patch, block_bytes)
    except sndfile.UnsupportedError as error:
        if container in (None, "aac") and (start := mp3.first_frame(file)) is not None:
            return [ffmpeg.open_recording(_part(file, start, size - start), "mp3", 0, block_bytes)]
        if container is None:
            raise DecodeError(
                f"it is not audio in any format that we read ({error}). Convert it to WAV or "
                "FLAC, or remove it."
            ) from None
        return [ffmpeg.open_recording(file, container, headers.flac_frames(file), block_bytes)]
    if recording.codec == "mp3" and container != "wav":
        recording.blocks = mp3.to_end(recording, recording.blocks, file, block_bytes)
    return [recording]


def _part(file: IO[bytes], start: int, size: int) -> IO[bytes]:
    return io.BufferedReader(Window(functools.partial(headers.read_at, file), start, size))


def decoder_versions() -> dict[str, str]:
    """Names everything that can change a decoded sample."""
    versions = {"libsndfile": soundfile.__libsndfile_version__}
    for package in ("soxr", "av"):
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = "absent"
    return versions
