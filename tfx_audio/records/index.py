"""The index: where each record of a split is. docs/format.md describes its fields."""

import io
import struct
from collections.abc import Iterator
from typing import IO

import crc32c
import numpy as np

from tfx_audio.common.checks import KIB
from tfx_audio.records import checksums, layout
from tfx_audio.records.description import FORMAT_VERSION
from tfx_audio.records.tfrecord import damaged
from tfx_audio.storage import mappings
from tfx_audio.storage.files import Storage

_FIELDS = [("offset", "<u8"), ("length", "<u4"), ("shard", "<u4"), ("crc", "<u4"),
           ("frames", "<u4"), ("seconds", "<f4"), ("audio", "<u4")]  # fmt: skip
# By format version.
DTYPES = {1: np.dtype(_FIELDS[:6]), 2: np.dtype(_FIELDS)}
ENTRIES = {1: struct.Struct("<QIIIIf"), 2: struct.Struct("<QIIIIfI")}
DTYPE, ENTRY = DTYPES[FORMAT_VERSION], ENTRIES[FORMAT_VERSION]


def header(records: int, dtype: np.dtype = DTYPE) -> bytes:
    """Returns the start of the .npy file."""
    start = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        start, {"descr": dtype.descr, "fortran_order": False, "shape": (records,)}
    )
    return start.getvalue()


def load(dataset: layout.Dataset, name: str) -> memoryview:
    """Checks a split's index, and returns its entries."""
    split, path = dataset.split(name), dataset.path(layout.index_name(name))
    is_old = split.format_version == 1
    entries = npy_content(dataset.storage, path, None if is_old else split.index_crc32c)
    if len(entries) != split.records * ENTRIES[split.format_version].size:
        raise damaged(path, f"the index does not list {split.records:,} records")
    # Format 1's checksum leaves out the header, of which we read only the length.
    if is_old and crc32c.crc32c(entries) != split.index_crc32c:
        raise checksums.mismatch(path)
    return entries


def npy_content(storage: Storage, path: str, crc: int | None) -> memoryview:
    """Checks a .npy file, and maps a private copy of what follows its header.

    A mapping of the file itself would change, or crash the process, if another were copied over it.
    """
    found = 0

    def chunks(file: IO[bytes]) -> Iterator[bytes]:
        nonlocal found
        start = file.read(10)
        found = crc32c.crc32c(start + file.read(int.from_bytes(start[8:], "little")))
        while chunk := file.read(128 * KIB):
            found = crc32c.crc32c(chunk, found)
            yield chunk

    with checksums.open_checked(storage, path, None) as file:
        content = mappings.spilled(chunks(file))
    if crc not in (None, found):
        raise checksums.mismatch(path)
    return content
