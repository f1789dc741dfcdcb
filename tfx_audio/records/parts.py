"""The parts that writers staged: joining them into one split, and taking records out of one."""

import itertools
import json
import shutil
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from tfx_audio.decoding import fingerprint
from tfx_audio.records import checksums, fingerprints, index, layout, table
from tfx_audio.records.description import FORMAT_VERSION, Contents, Split
from tfx_audio.records.shard_writer import EncodedRecord, Part, ShardWriter, part_path
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.storage import files

_CHUNK_BYTES = 4096 * index.ENTRY.size


def join_parts(
    storage: files.Storage, staging: str, split: str, parts: Sequence[Part], contents: Contents
) -> Split:
    """Stages a split's index, table and fingerprints, and returns its entry for dataset.json."""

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
    prints_crc = None
    if all(layout.FINGERPRINTS in part.sizes for part in parts):
        with storage.create(files.join(staging, layout.fingerprints_name(split))) as out:
            out.write(index.header(records, fingerprint.DTYPE))
            for file in opened(layout.FINGERPRINTS):
                shutil.copyfileobj(file, out)
            prints_crc = checksums.of_written(out)
    return Split(
        **vars(contents),
        format_version=FORMAT_VERSION,
        records=records,
        seconds=round(sum(part.seconds for part in parts), 6),
        index_crc32c=index_crc,
        table_crc32c=table_crc,
        fingerprints_crc32c=prints_crc,
        shards=shards,
    )


def thinned(
    reader: SplitReader,
    parts: Sequence[Part],
    is_kept: Iterator[bool],
    spare: int,
    shard_bytes: int,
    compression: str | None,
) -> Iterator[Part]:
    """Yields the parts of a staged split, without the records that are not kept.

    A part that loses some is written again, with `spare` added to its number.
    """
    first = 0
    for part in parts:
        kept = list(itertools.islice(is_kept, sum(shard.records for shard in part.shards)))
        if all(kept):
            yield part
        elif any(kept):
            yield _copied(reader, first, part, kept, part.number + spare, shard_bytes, compression)
        first += len(kept)


def _copied(
    reader: SplitReader,
    first: int,
    part: Part,
    is_kept: Sequence[bool],
    number: int,
    shard_bytes: int,
    compression: str | None,
) -> Part:
    """Copies some records of a part, which starts at `first` in a staged split, to a new part."""
    storage, staging, read = reader.dataset.storage, reader.dataset.root, reader.forwards()
    prints = fingerprints.of_split(reader).take(slice(first, first + len(is_kept)))
    with (
        storage.open(part_path(staging, reader.split, part.number, layout.TABLE)) as lines,
        ShardWriter(
            storage, staging, reader.split, number, shard_bytes=shard_bytes, compression=compression
        ) as writer,
    ):
        for within, line in enumerate(lines):
            if is_kept[within]:
                _, length, _, _, frames, _, audio = reader.entry(first + within)
                row, record = json.loads(line), read(first + within)
                copy = EncodedRecord(
                    [record], length - audio, frames, row, prints[within].tobytes()
                )
                writer.add(copy, frames / row["sample_rate"])
                writer.keep()
        return writer.finish()
