"""The index: where each record of a split is. docs/format.md describes its fields."""

import io
import os
import struct

import numpy as np

from tfx_audio.records import checksums, layout
from tfx_audio.records.description import FORMAT_VERSION
from tfx_audio.records.tfrecord import damaged
from tfx_audio.storage.mappings import mapped

_FIELDS = [("offset", "<u8"), ("length", "<u4"), ("shard", "<u4"), ("crc", "<u4"),
           ("frames", "<u4"), ("seconds", "<f4"), ("audio", "<u4")]  # fmt: skip
# By format version.
DTYPES = {1: np.dtype(_FIELDS[:6]), 2: np.dtype(_FIELDS)}
ENTRIES = {1: struct.Struct("<QIIIIf"), 2: struct.Struct("<QIIIIfI")}
DTYPE, ENTRY = DTYPES[FORMAT_VERSION], ENTRIES[FORMAT_VERSION]


def header(records: int) -> bytes:
    """Returns the start of the .npy file."""
    start = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        start, {"descr": DTYPE.descr, "fortran_order": False, "shape": (records,)}
    )
    return start.getvalue()


def load(dataset: layout.Dataset, name: str) -> memoryview:
    """Checks a split's index, and returns its entries, mapped from the disk."""
    split, path = dataset.split(name), dataset.path(layout.index_name(name))
    is_old = split.format_version == 1
    with checksums.open_checked(
        dataset.storage, path, None if is_old else split.index_crc32c
    ) as file:
        start = 10 + int.from_bytes(file.read(10)[8:], "little")
        size = start + split.records * ENTRIES[split.format_version].size
        if file.seek(0, os.SEEK_END) != size:
            raise damaged(path, f"the index does not list {split.records:,} records")
        # Format 1's checksum leaves out the header, of which we read only the length.
        file.seek(start)
        if is_old and checksums.of_rest(file) != split.index_crc32c:
            raise checksums.mismatch(path)
        return mapped(file, size)[start:]
