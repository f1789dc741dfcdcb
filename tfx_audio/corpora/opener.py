"""Opens a file wherever it is, without unpacking anything to disk."""

import contextlib
import functools
import io
import struct
import zipfile
from collections.abc import Iterator
from typing import IO, Any, cast

from tfx_audio.common.checks import KIB, MIB
from tfx_audio.common.errors import CorpusError, DecodeError
from tfx_audio.decoding.headers import read_at
from tfx_audio.decoding.probe import Header, read_header
from tfx_audio.decoding.read import open_file
from tfx_audio.storage import archives, files
from tfx_audio.storage.files import Storage
from tfx_audio.storage.locations import FILE, PARQUET, SPOOL, STREAM, TAR, FileLocation
from tfx_audio.storage.seekable import ReadAt, Rewindable, Window

_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


class Opener:
    """Keeps the last archive open, so members are best read in the order that they are stored.

    A member of at most `whole_bytes` is read in one go; a larger one is streamed. Each
    request to remote storage is made inside `waiting()`.
    """

    def __init__(
        self,
        storage: Storage,
        whole_bytes: int = 4 * MIB,
        waiting: files.Waiting = contextlib.nullcontext,
    ) -> None:
        self._storage, self._whole_bytes, self._waiting = storage, whole_bytes, waiting
        self._stack = contextlib.ExitStack()
        self._opened: FileLocation | None = None
        self._container: Any = None

    def close(self) -> None:
        self._opened = None
        self._stack.close()

    def check_unchanged(self) -> None:
        """Raises if the open archive has been written again, which makes its offsets wrong."""
        if (opened := self._opened) and opened.kind != SPOOL:
            with self._waiting():
                found = self._storage.stat(opened.path)
            if found is None or found.version != opened.version:
                raise CorpusError(
                    f"{opened.path} has changed since it was listed. Run the same command again "
                    "once nothing is writing to it."
                )

    @contextlib.contextmanager
    def open(self, place: FileLocation) -> Iterator[IO[bytes]]:
        if place.kind == FILE:
            with open_file(self._storage, place.path, self._waiting) as file:
                yield file
            return
        if self._opened is None or place.path != self._opened.path:
            self.check_unchanged()
            self.close()
            self._opened = place
            self.check_unchanged()
            self._container = self._open_container(place)
        try:
            with contextlib.ExitStack() as stack:
                yield self._open_member(place, stack)
        except (*archives.READ_ERRORS, zipfile.BadZipFile) as error:
            self.check_unchanged()
            self.close()
            raise DecodeError(
                f"its archive is damaged here ({error}). Download {place.path} again."
            ) from None

    def header(self, name: str, place: FileLocation) -> Header | None:
        """Reads a recording's header, without decoding it."""
        if place.kind == SPOOL:
            return Header(*place.detail) if place.detail else None
        try:
            with self.open(place) as file:
                return read_header(file, name)
        except DecodeError:
            return None

    def _open_container(self, place: FileLocation) -> Any:
        if place.kind == STREAM:

            def open_stream() -> tuple[IO[bytes], IO[bytes]]:
                file = self._storage.open(place.path, MIB, self._waiting)
                return archives.decompressed(file), file

            return self._stack.enter_context(contextlib.closing(Rewindable(open_stream))).read_at
        file = self._stack.enter_context(self._storage.open(place.path, 64 * KIB, self._waiting))
        if place.kind == PARQUET:
            from tfx_audio.corpora.parquet_audio import AudioColumn

            return AudioColumn(file)
        return functools.partial(read_at, file)

    def _open_member(self, place: FileLocation, stack: contextlib.ExitStack) -> IO[bytes]:
        if place.kind == PARQUET:
            return io.BytesIO(self._container.read(place))
        read, start = self._container, place.offset
        if place.kind not in (TAR, STREAM, SPOOL):
            open_stream = functools.partial(_open_zip_member, read, place)
            read, start = (
                stack.enter_context(contextlib.closing(Rewindable(open_stream))).read_at,
                0,
            )
        if place.size <= self._whole_bytes:
            return io.BytesIO(read(start, place.size))
        return io.BufferedReader(Window(read, start, place.size), 256 * KIB)


def _open_zip_member(read: ReadAt, place: FileLocation) -> tuple[IO[bytes], None]:
    info = zipfile.ZipInfo("member")
    info.compress_type, info.compress_size, info.CRC, info.flag_bits = place.detail
    info.file_size = place.size
    if info.flag_bits & 1 or info.compress_type not in _ZIP_METHODS:
        raise DecodeError(
            "it is encrypted, or compressed by a method that Python does not read. Unpack "
            f"{place.path} and give the folder."
        )
    start = place.offset + 30 + sum(struct.unpack("<HH", read(place.offset + 26, 4)))
    packed = Window(read, start, info.compress_size)
    return cast(IO[bytes], zipfile.ZipExtFile(cast(Any, packed), "r", info)), None
