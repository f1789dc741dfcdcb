"""TFRecord framing: a length, its checksum, the record, its checksum."""

import functools
import gzip
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, cast

import crc32c

from tfx_audio.common.errors import DatasetError
from tfx_audio.records.wire import Buffer
from tfx_audio.storage.files import Storage

HEADER = struct.Struct("<QI")
FOOTER = struct.Struct("<I")
FRAMING = HEADER.size + FOOTER.size


def checksum(*pieces: Buffer) -> int:
    """Returns TFRecord's masked CRC32C of the pieces joined."""
    crc = 0
    for piece in pieces:
        crc = crc32c.crc32c(piece, crc)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


@functools.lru_cache(maxsize=256)
def header(length: int) -> bytes:
    return HEADER.pack(length, checksum(length.to_bytes(8, "little")))


def write_record(file: IO[bytes], pieces: Sequence[Buffer]) -> int:
    """Appends one record and returns its checksum."""
    crc = checksum(*pieces)
    file.write(header(sum(map(len, pieces))))
    file.writelines(pieces)
    file.write(FOOTER.pack(crc))
    return crc


def damaged(path: str, problem: str) -> DatasetError:
    return DatasetError(f"{path}: {problem}. Restore the file from a copy, or write it again.")


def replaced(path: str) -> DatasetError:
    return DatasetError(
        f"{path} does not hold the records that the index lists. If the dataset was overwritten "
        "while it was being read, open it again. Otherwise restore the file from a copy."
    )


def read_checked(storage: Storage, path: str) -> Iterator[tuple[memoryview, int]]:
    """Yields each record with the checksum that it has passed. A name in .gz means gzip."""
    try:
        with storage.open(path) as stored:
            file = cast(IO[bytes], gzip.open(stored)) if path.endswith(".gz") else stored  # noqa: SIM115
            number = 0
            while head := file.read(HEADER.size):
                length = int.from_bytes(head[:8], "little")
                if head != header(length):
                    raise damaged(path, f"the header of record {number} is damaged")
                body = memoryview(file.read(length + FOOTER.size))
                if len(body) < length + FOOTER.size:
                    raise damaged(path, f"the file ends inside record {number}")
                (crc,) = FOOTER.unpack(body[length:])
                if checksum(body[:length]) != crc:
                    raise damaged(path, f"record {number} fails its checksum")
                yield body[:length], crc
                number += 1
    except FileNotFoundError:
        raise damaged(path, "the shard is missing") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise damaged(path, f"the gzip stream is damaged ({error})") from None
