"""Checks a whole dataset."""

import contextlib
from collections.abc import Iterator

import numpy as np

from tfx_audio.common import progress
from tfx_audio.common.errors import DatasetError
from tfx_audio.records import checksums, decoder, layout, tfrecord
from tfx_audio.records.split_reader import SplitReader


def problems(dataset: layout.Dataset) -> list[str]:
    """Reads every byte, and returns a sentence for each file that is damaged, missing or stray."""
    found: list[str] = []

    @contextlib.contextmanager
    def noted() -> Iterator[None]:
        try:
            yield
        except DatasetError as error:
            found.append(str(error))

    for name, crc in dataset.checksums().items():
        with noted():
            checksums.open_checked(dataset.storage, dataset.path(name), crc).close()
    total = sum(shard.bytes for split in dataset.splits.values() for shard in split.shards)
    done = 0
    for name, split in dataset.splits.items():
        reader, index, first = SplitReader(dataset, name), None, 0
        with noted():
            index = reader.index
        for number, shard in enumerate(split.shards):
            progress.report("Verifying", done, total)
            with noted():
                entries = None if index is None else index[first : first + shard.records]
                _check_shard(reader, number, entries)
            first, done = first + shard.records, done + shard.bytes
        folder = layout.split_folder(dataset.root, name)
        # While files wait in staging, those that they replace are still here.
        is_moving = dataset.staged - {layout.DESCRIPTION}
        held = set(() if is_moving else dataset.storage.children(folder))
        for stray in sorted(held - {shard.name for shard in split.shards}):
            found.append(
                f"{folder}/{stray}: not part of the dataset, but TFX would read it. Move it."
            )
    return list(dict.fromkeys(found))


def _check_shard(reader: SplitReader, number: int, entries: np.ndarray | None) -> None:
    dataset, path = reader.dataset, reader.paths[number]
    split = dataset.split(reader.split)
    records = split.shards[number].records
    # Format 1's description has no checksum, and its labels decide how all are numbered.
    labels = split.labels if split.format_version == 1 and "label" in split.features else None
    count = offset = 0
    for record, crc in tfrecord.read_checked(dataset.storage, path):
        if (
            entries is not None
            and count < records
            and entries[count].item()[:4] != (offset, len(record), number, crc)
        ):
            raise tfrecord.damaged(path, f"record {count} is not the one that the index lists")
        if labels and (label := decoder.decode(record, ["label"])["label"]) not in labels:
            raise tfrecord.damaged(
                dataset.path(layout.DESCRIPTION), f"it lacks the label {label!r}"
            )
        count, offset = count + 1, offset + len(record) + tfrecord.FRAMING
    if count != records:
        raise tfrecord.damaged(path, f"it has {count:,} records, not {records:,}")
