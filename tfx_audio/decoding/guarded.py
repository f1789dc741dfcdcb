"""A file for C decoders, which call back into Python and cannot pass an exception on."""

import contextlib
import io
from collections.abc import Iterator
from typing import IO, Any

from tfx_audio.common.errors import DecodeError, Error
from tfx_audio.decoding.headers import Patch


class GuardedFile:
    """Keeps a read error for `check`, so that a failed read is not mistaken for the file's end."""

    def __init__(self, file: IO[bytes], patch: Patch | None = None) -> None:
        self._file, self._patch = file, patch
        self._error: BaseException | None = None

    def check(self) -> None:
        if self._error:
            raise self._error

    def read(self, size: int = -1) -> bytes:
        try:
            start = self._file.tell()
            data = self._file.read(size)
        except BaseException as error:
            self._error = error
            return b""
        if self._patch and start < self._patch.offset + len(self._patch.data):
            patched = bytearray(data)
            for at, byte in enumerate(self._patch.data, self._patch.offset - start):
                if 0 <= at < len(patched):
                    patched[at] = byte
            return bytes(patched)
        return data

    def seek(self, offset: int, whence: Any = io.SEEK_SET) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            # A damaged header can point before the start of the file.
            return -1

    def tell(self) -> int:
        return self._file.tell()


@contextlib.contextmanager
def library_call() -> Iterator[None]:
    """Turns any error of a decoding library into a DecodeError, as a damaged file can cause any.

    Only calls into a library belong here: a fault of our own code must stop the run.
    """
    try:
        yield
    except (Error, OSError, MemoryError):
        raise
    except Exception as error:
        reason = f"it crashed the decoder ({error!r}). Convert it to WAV or FLAC, or remove it."
        raise DecodeError(reason, "crash") from error
