"""Checksums over whole files: the index, the table and the rejects."""

import contextlib
import shutil
import tempfile
from typing import IO

import crc32c

from tfx_audio.common.checks import KIB
from tfx_audio.records.tfrecord import damaged
from tfx_audio.storage import files


def of_rest(file: IO[bytes]) -> int:
    """Returns the CRC32C of a file from its current position."""
    crc = 0
    while chunk := file.read(128 * KIB):
        crc = crc32c.crc32c(chunk, crc)
    return crc


def of_written(file: IO[bytes]) -> int:
    file.seek(0)
    return of_rest(file)


def open_checked(storage: files.Storage, path: str, crc: int | None) -> IO[bytes]:
    """Opens a file that has passed its checksum, if it has one. A remote one is copied to disk."""
    try:
        file = storage.open(path)
    except FileNotFoundError:
        raise damaged(path, "the file is missing") from None
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(file)
        if files.is_remote(path):
            remote, file = file, on_failure.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(remote, file)
            file.seek(0)
        if crc is not None and of_rest(file) != crc:
            raise mismatch(path)
        file.seek(0)
        on_failure.pop_all()
    return file


def mismatch(path: str) -> Exception:
    return damaged(path, "it fails its checksum, so it is damaged or was replaced while in use")
