"""Decodes with libsndfile, in blocks."""

import io
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import soundfile

from tfx_audio.common.checks import MIB
from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding import headerless
from tfx_audio.decoding.guarded import GuardedFile, library_call
from tfx_audio.decoding.headers import Patch
from tfx_audio.decoding.recording import Recording, check_limits, truncated

# Anything else is read as float: asked for int16, libsndfile does not scale a float file.
_FITS_INT16 = frozenset(["PCM_16", "PCM_S8", "PCM_U8", "ULAW", "ALAW"])
_UNFRAMED = _FITS_INT16 | {"PCM_24", "PCM_32", "FLOAT", "DOUBLE"}
_UNKNOWN_LENGTH = 1 << 62
_SYSTEM_ERROR = 2


class UnsupportedError(DecodeError):
    """libsndfile cannot open the file; FFmpeg may."""


class _ForwardOnly(soundfile.SoundFile):
    def seekable(self) -> bool:
        # soundfile seeks after each read of a seekable file, which resets MP3 and Opus decoders.
        return False


def open_sound(
    file: IO[bytes], patch: Patch | None = None, raw: dict[str, Any] | None = None
) -> tuple[soundfile.SoundFile, GuardedFile]:
    """Reads a file's header. `raw` describes a file that has none."""
    guard = GuardedFile(file, patch)
    file.seek(0)
    # libsndfile reads a descriptor without calling back into Python.
    direct = patch is None and type(file) is io.FileIO
    with library_call():
        try:
            sound = _ForwardOnly(file.fileno() if direct else guard, closefd=False, **raw or {})
        except soundfile.LibsndfileError as error:
            _check_storage(guard, error)
            raise UnsupportedError(error.error_string.rstrip(".")) from None
    return sound, guard


def samples_form(file: IO[bytes]) -> dict[str, Any]:
    """Returns the `raw` that reads a WAV's samples without its header."""
    with open_sound(file)[0] as sound:
        if sound.subtype not in _UNFRAMED:
            raise DecodeError(
                f"it holds more {sound.subtype} than its header can count. Convert it to FLAC.",
                "limit",
            )
        return headerless.raw_form(sound.subtype, sound.samplerate, sound.channels)


def open_recording(
    file: IO[bytes], patch: Patch | None, block_bytes: int, raw: dict[str, Any] | None = None
) -> Recording:
    sound, guard = open_sound(file, patch, raw)
    container, subtype = sound.format, sound.subtype
    exact = sound.frames if container == "FLAC" and sound.frames < _UNKNOWN_LENGTH else 0
    check_limits(sound.samplerate, sound.channels, exact)
    codec = container if container in ("FLAC", "MP3") else subtype
    dtype = "int16" if subtype in _FITS_INT16 else "float32"
    blocks = _blocks(sound, guard, dtype, exact, max(1, block_bytes // (4 * sound.channels)))
    return Recording(sound.samplerate, sound.channels, codec.lower(), blocks)


def _blocks(
    sound: soundfile.SoundFile, guard: GuardedFile, dtype: str, exact: int, block_frames: int
) -> Iterator[np.ndarray]:
    done, claimed = 0, sound.frames
    with sound:
        while done < claimed:
            with library_call():
                try:
                    block = sound.read(min(block_frames, claimed - done), dtype, always_2d=True)
                except soundfile.LibsndfileError as error:
                    _check_storage(guard, error)
                    raise DecodeError(
                        f"it is cut short or damaged after frame {done:,}"
                        + (f" of {exact:,}" if exact else "")
                        + f" ({error.error_string.rstrip('.')}). Copy it again.",
                        "truncated",
                    ) from None
            guard.check()
            if not len(block):
                break
            done += len(block)
            yield block
    if done < exact:
        raise truncated(exact, done)


def _check_storage(guard: GuardedFile, error: soundfile.LibsndfileError) -> None:
    """Raises the failure of a read, if that is what libsndfile met."""
    if error.code == _SYSTEM_ERROR:
        # It does not say which, and a damaged header can cause one too.
        guard.seek(0)
        while guard.read(MIB):
            pass
    guard.check()
