"""File-backed memory, for what grows with the corpus and needs random access."""

import ctypes
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterable
from typing import IO, Any

import numpy as np

from tfx_audio.common.checks import KIB

_SMALL = 64 * KIB
_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.mmap.restype = ctypes.c_void_p


def mapped(file: IO[bytes], size: int) -> memoryview:
    """Maps a file without keeping it open, as Python's would. A list may hold many datasets."""
    length, start = ctypes.c_size_t(size), ctypes.c_int64(0)
    address = _LIBC.mmap(None, length, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), start)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), file.name)
    content = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(content, _LIBC.munmap, ctypes.c_void_p(address), length).atexit = False
    return memoryview(content).cast("B").toreadonly()


def spilled(pieces: Iterable[Any]) -> memoryview:
    """Joins buffers in a temporary file that goes when the result does. A few stay in memory."""
    with tempfile.SpooledTemporaryFile(_SMALL) as file:
        for piece in pieces:
            file.write(memoryview(piece))
        file.flush()
        if (size := file.tell()) > _SMALL:
            return mapped(file, size)
        file.seek(0)
        return memoryview(file.read())


def release_pages(memory: memoryview) -> None:
    """Stops what was read of a `spilled` buffer from counting as this process's memory."""
    if len(memory) > _SMALL:
        address = ctypes.c_void_p(np.frombuffer(memory, np.uint8).ctypes.data)
        _LIBC.madvise(address, ctypes.c_size_t(len(memory)), mmap.MADV_DONTNEED)
