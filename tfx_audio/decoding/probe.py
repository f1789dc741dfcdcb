"""Reads a recording's rate, channels and length from its header, without decoding it."""

import contextlib
import io
from typing import IO, NamedTuple

from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding import ffmpeg, headerless, headers, sndfile
from tfx_audio.decoding.guarded import GuardedFile, library_call
from tfx_audio.decoding.recording import MAX_HOURS


class Header(NamedTuple):
    """`seconds` is an estimate in some formats, so it is evidence and never a limit."""

    rate: int
    channels: int
    seconds: float


def read_header(file: IO[bytes], name: str) -> Header | None:
    """Returns None if the header does not say. Decoding will find what is wrong with the file."""
    container, found = headers.container(file), None
    with contextlib.suppress(DecodeError):
        try:
            raw = headerless.form_of(file, name, container, file.seek(0, io.SEEK_END))
            with sndfile.open_sound(file, None, raw)[0] as sound:
                found = Header(sound.samplerate, sound.channels, sound.frames / sound.samplerate)
        except sndfile.UnsupportedError:
            if container not in (None, "capture"):
                found = _with_ffmpeg(file, str(container))
    return found if found and found.rate and 0 < found.seconds <= MAX_HOURS * 3600 else None


def _with_ffmpeg(file: IO[bytes], container: str) -> Header | None:
    av, guard = ffmpeg.import_av(container), GuardedFile(file)
    file.seek(0)
    with (
        library_call(),
        contextlib.suppress(av.FFmpegError),
        ffmpeg.open_container(av, guard, container) as opened,
    ):
        track = ffmpeg.default_track(opened)
        return Header(track.rate, track.channels, (opened.duration or 0) / av.time_base)
    guard.check()
    return None
