"""Lists the members of tar and zip files, in constant memory."""

import bz2
import gzip
import io
import lzma
import posixpath
import struct
import tarfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from tfx_audio.common.checks import GIB, MIB, format_size
from tfx_audio.common.errors import CorpusError
from tfx_audio.storage.files import Storage
from tfx_audio.storage.locations import STREAM, TAR, ZIP, FileLocation

SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".zip")
# Audio that is not pure silence compresses less than tenfold.
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = GIB

_MAX_TAR_HEADER_BYTES = MIB
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}
READ_ERRORS = (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError,
               struct.error)  # fmt: skip


class Member(NamedTuple):
    """`content` is given where the archive cannot seek, and can be read until the next member."""

    name: str
    place: FileLocation
    content: IO[bytes] | None = None
    link: str | None = None


def is_archive(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def decompressed(file: IO[bytes]) -> IO[bytes]:
    """Returns a tar's plain bytes, whether or not `file` is compressed."""
    decompressor = _DECOMPRESSORS.get(file.read(2))
    is_plain = file.seek(257) and file.read(5) == b"ustar"
    file.seek(0)
    return decompressor(file) if decompressor and not is_plain else file


class DamagedArchiveError(CorpusError):
    """A file named as an archive cannot be listed to its end."""


def members(
    storage: Storage, archive: FileLocation, as_text: Callable[[str], str]
) -> Iterator[Member]:
    """Yields an archive's files in stored order. Names are only ever used as names.

    `as_text` gets each name, with what is not UTF-8 escaped.
    """
    total = 0
    try:
        with storage.open(archive.path) as file:
            is_zip = file.read(4) in (b"PK\3\4", b"PK\5\6")
            file.seek(0)
            for member in (_zip_members if is_zip else _tar_members)(file, archive):
                total += member.place.size
                if total > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * archive.size):
                    raise CorpusError(
                        f"{archive.path} is {format_size(archive.size)} but unpacks to more than "
                        f"{format_size(total)}; the limit is {MAX_EXPANSION} times its size. If "
                        "that is right, unpack it and give the folder."
                    )
                link = member.link and _clean(as_text(member.link))
                yield Member(_clean(as_text(member.name)), member.place, member.content, link)
    except READ_ERRORS as error:
        raise DamagedArchiveError(
            f"{archive.path} is cut short or is not a tar or zip file ({error}). Download it again."
        ) from None


def _clean(name: str) -> str:
    parts = name.replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


class _StrictHeader(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, buf: Any, encoding: str, errors: str) -> "_StrictHeader":
        # tarfile takes a damaged or missing header for the end of the archive.
        try:
            header = super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if len(buf) == tarfile.BLOCKSIZE and not any(buf):
                raise
            raise tarfile.ReadError(str(error)) from None
        if header.type in b"xgXLK" and header.size > _MAX_TAR_HEADER_BYTES:
            raise tarfile.ReadError(f"a header of {header.size:,} bytes")
        return header


def _tar_members(file: IO[bytes], archive: FileLocation) -> Iterator[Member]:
    plain = decompressed(file)
    kind = TAR if plain is file else STREAM
    with tarfile.open(fileobj=plain, mode="r:", tarinfo=_StrictHeader, encoding="utf-8") as tar:
        while header := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
            place = archive._replace(size=header.size, kind=kind, offset=header.offset_data)
            if header.issparse():
                raise CorpusError(
                    f"{archive.path} stores {header.name} as a sparse file. Unpack it and give "
                    "the folder."
                )
            if header.isfile():
                yield Member(header.name, place, plain if kind == STREAM else None)
            elif header.islnk() or header.issym():
                here = header.name.rpartition("/")[0] if header.issym() else ""
                target = posixpath.normpath(posixpath.join(here, header.linkname))
                yield Member(header.name, place, link=target)
    # The checksum of a compressed stream comes after the last member.
    while kind == STREAM and plain.read(MIB) and plain.tell() < tar.offset + 16 * MIB:
        pass


def _zip_members(file: IO[bytes], archive: FileLocation) -> Iterator[Member]:
    """Streams the central directory, which `zipfile` would hold whole."""
    start, size = _zip_directory(file)
    file.seek(start)
    while file.tell() < start + size:
        mark, flags, method, crc, packed, length, *sizes, offset = struct.unpack(
            "<4s4xHH4xIIIHHH8xI", file.read(46)
        )
        if mark != b"PK\1\2":
            raise EOFError("its directory is damaged")
        raw_name, extra, _ = (file.read(n) for n in sizes)
        wide = _zip64_numbers(extra)
        length, packed, offset = (
            next(wide, n) if n == 0xFFFFFFFF else n for n in (length, packed, offset)
        )
        name = raw_name.decode(errors="surrogateescape")
        if not name.endswith("/") and (length or not name.endswith("\\")):
            detail = [method, packed, crc, flags]
            yield Member(
                name, archive._replace(size=length, kind=ZIP, offset=offset, detail=detail)
            )


def _zip_directory(file: IO[bytes]) -> tuple[int, int]:
    file.seek(max(0, file.seek(0, io.SEEK_END) - 66_000))
    tail = file.read()
    end = tail.rfind(b"PK\5\6")
    if end < 0:
        raise EOFError("it has no directory")
    size, start = struct.unpack_from("<II", tail, end + 12)
    if end >= 20 and tail[end - 20 : end - 16] == b"PK\6\7":
        file.seek(struct.unpack_from("<Q", tail, end - 12)[0] + 40)
        size, start = struct.unpack("<QQ", file.read(16))
    return start, size


def _zip64_numbers(extra: bytes) -> Iterator[int]:
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == 1:
            yield from struct.unpack_from(f"<{size // 8}Q", extra, 4)
        extra = extra[4 + size :]
