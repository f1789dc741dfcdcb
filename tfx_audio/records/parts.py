"""Joins the parts that writers staged into one split."""

import io
from collections.abc import Sequence

import crc32c
import numpy as np

from tfx_audio.records import layout
from tfx_audio.records.description import Contents, Split
from tfx_audio.records.shard_writer import Part, part_index_path
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage

_CHUNK_BYTES = 32_768 * layout.INDEX_DTYPE.itemsize


def join_parts(
    storage: Storage, staging: str, split: str, parts: Sequence[Part], contents: Contents
) -> Split:
    """Stages a split's index, and returns its entry for dataset.json."""
    shards = [shard for part in parts for shard in part.shards]
    records = sum(shard.records for shard in shards)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": layout.INDEX_DTYPE.descr, "fortran_order": False, "shape": (records,)}
    )
    crc = first_shard = 0
    with storage.create(files.join(staging, layout.index_name(split))) as index:
        index.write(header.getvalue())
        for part in parts:
            with storage.open(part_index_path(staging, split, part.number)) as file:
                while chunk := bytearray(file.read(_CHUNK_BYTES)):
                    entries: np.ndarray = np.frombuffer(chunk, layout.INDEX_DTYPE)
                    entries["shard"] += first_shard
                    crc = crc32c.crc32c(chunk, crc)
                    index.write(chunk)
            first_shard += len(part.shards)
    seconds = round(sum(part.seconds for part in parts), 6)
    return Split(
        **vars(contents), records=records, seconds=seconds, index_crc32c=crc, shards=shards
    )
