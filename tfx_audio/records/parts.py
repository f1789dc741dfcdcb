"""Joins the parts that writers staged into one split."""

from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from tfx_audio.records import checksums, index, layout, table
from tfx_audio.records.description import FORMAT_VERSION, Contents, Split
from tfx_audio.records.shard_writer import Part, part_path
from tfx_audio.storage import files

_CHUNK_BYTES = 4096 * index.ENTRY.size


def join_parts(
    storage: files.Storage, staging: str, split: str, parts: Sequence[Part], contents: Contents
) -> Split:
    """Stages a split's index and table, and returns its entry for dataset.json."""

    def opened(kind: str) -> Iterator[IO[bytes]]:
        for part in parts:
            with storage.open(part_path(staging, split, part.number, kind)) as file:
                yield file

    shards = [shard for part in parts for shard in part.shards]
    records, first_shard = sum(shard.records for shard in shards), 0
    with storage.create(files.join(staging, layout.index_name(split))) as out:
        out.write(index.header(records))
        for part, file in zip(parts, opened(layout.INDEX), strict=True):
            while chunk := bytearray(file.read(_CHUNK_BYTES)):
                entries: np.ndarray = np.frombuffer(chunk, index.DTYPE)
                entries["shard"] += first_shard
                out.write(chunk)
            first_shard += len(part.shards)
        index_crc = checksums.of_written(out)
    with storage.create(files.join(staging, layout.table_name(split))) as out:
        table.write(out, opened(layout.TABLE), contents.features)
        table_crc = checksums.of_written(out)
    return Split(
        **vars(contents),
        format_version=FORMAT_VERSION,
        records=records,
        seconds=round(sum(part.seconds for part in parts), 6),
        index_crc32c=index_crc,
        table_crc32c=table_crc,
        shards=shards,
    )
