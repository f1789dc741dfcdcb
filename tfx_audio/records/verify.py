"""Checks a whole dataset."""

import os
from collections.abc import Iterator

import crc32c
import numpy as np

from tfx_audio.common import progress
from tfx_audio.common.errors import DatasetError
from tfx_audio.records import layout, tfrecord
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.storage.files import Storage


def problems(dataset: layout.Dataset) -> Iterator[str]:
    """Reads every byte, and yields a sentence for each file that is damaged, missing or stray."""
    total = sum(shard.bytes for split in dataset.splits.values() for shard in split.shards)
    done = 0
    for name, split in dataset.splits.items():
        reader = SplitReader(dataset, name)
        try:
            index = reader.index
            if crc32c.crc32c(index.view("u1").data) != split.index_crc32c:
                raise tfrecord.damaged(
                    dataset.path(layout.index_name(name)), "the index fails its checksum"
                )
        except DatasetError as error:
            yield str(error)
            index = None
        first = 0
        for number, (path, shard) in enumerate(zip(reader.paths, split.shards, strict=True)):
            progress.report("Verifying", done, total)
            try:
                entries = None if index is None else index[first : first + shard.records]
                _check_shard(dataset.storage, path, number, shard.records, entries)
            except DatasetError as error:
                yield str(error)
            first, done = first + shard.records, done + shard.bytes
        if dataset.staged:
            continue
        folder = layout.split_folder(dataset.root, name)
        for stray in sorted(
            set(dataset.storage.children(folder)) - set(map(os.path.basename, reader.paths))
        ):
            yield f"{folder}/{stray}: not part of the dataset, but TFX would read it. Remove it."


def _check_shard(
    storage: Storage, path: str, number: int, records: int, entries: np.ndarray | None
) -> None:
    count = offset = 0
    for record, crc in tfrecord.read_checked(storage, path):
        if (
            entries is not None
            and count < records
            and entries[count].item()[:4] != (offset, len(record), number, crc)
        ):
            raise tfrecord.damaged(path, f"record {count} is not the one that the index lists")
        count, offset = count + 1, offset + len(record) + tfrecord.FRAMING
    if count != records:
        raise tfrecord.damaged(path, f"it has {count:,} records, not {records:,}")
