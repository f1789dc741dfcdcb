"""Seekable views of part of a file, and of a stream that can only be read forward."""

import collections
import io
from collections.abc import Callable
from typing import IO, Any

from tfx_audio.common.checks import KIB

ReadAt = Callable[[int, int], bytes]


class Window(io.RawIOBase):
    """`size` bytes from `start`, as a file of their own."""

    def __init__(self, read_at: ReadAt, start: int, size: int) -> None:
        self._read_at, self._start, self._size, self._position = read_at, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise ValueError("negative position")
        self._position = position
        return position

    def readall(self) -> bytes:
        """Reads the rest at once; the inherited method would take 8 KiB at a time."""
        return self.read(max(1, self._size - self._position)) or b""

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self._size - self._position)
        data = self._read_at(self._start + self._position, size) if size > 0 else b""
        memoryview(buffer).cast("B")[: len(data)] = data
        self._position += len(data)
        return len(data)


class Rewindable:
    """Random reads of a forward-only stream, without a copy on disk.

    A decoder looks at the end of a file and then starts over. Going back in a compressed archive
    means decompressing it from its start, once for each member. So a few cursors are kept, and
    a read takes the nearest one behind it: each cursor crosses the archive once.
    """

    _BLOCK_BYTES = 256 * KIB
    _BLOCKS = 8
    _CURSORS = 6

    def __init__(self, open_stream: Callable[[], tuple[IO[bytes], IO[bytes] | None]]) -> None:
        """`open_stream` returns a new stream, and a file beneath it to close with it."""
        self._open_stream = open_stream
        self._cursors: list[tuple[IO[bytes], IO[bytes] | None]] = []
        self._blocks: collections.OrderedDict[int, bytes] = collections.OrderedDict()

    def read_at(self, position: int, size: int) -> bytes:
        parts = []
        while size > 0:
            number, skip = divmod(position, self._BLOCK_BYTES)
            part = self._block(number)[skip : skip + size]
            if not part:
                break
            parts.append(part)
            position, size = position + len(part), size - len(part)
        return b"".join(parts)

    def close(self, keep: int = 0) -> None:
        while len(self._cursors) > keep:
            for file in self._cursors.pop(0):
                if file:
                    file.close()

    def _block(self, number: int) -> bytes:
        if number not in self._blocks:
            start = number * self._BLOCK_BYTES
            behind = [stream for stream, _ in self._cursors if stream.tell() <= start]
            if not behind:
                self.close(keep=self._CURSORS - 1)
                self._cursors.append(self._open_stream())
                behind = [self._cursors[-1][0]]
            stream = max(behind, key=lambda cursor: cursor.tell())
            # Read, not seek: zipfile stops checking a member's CRC after a seek.
            while stream.read(min(start - stream.tell(), self._BLOCK_BYTES)):
                pass
            self._blocks[number] = stream.read(self._BLOCK_BYTES)
            if len(self._blocks) > self._BLOCKS:
                self._blocks.popitem(last=False)
        self._blocks.move_to_end(number)
        return self._blocks[number]
