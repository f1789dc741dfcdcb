"""Joins staged parts into a split, and moves it into the dataset."""

import io
from collections.abc import Sequence
from typing import Any

import crc32c
import numpy as np

from tfx_audio.common import files
from tfx_audio.common.errors import DatasetError
from tfx_audio.records import layout
from tfx_audio.records.lock import LEASE
from tfx_audio.records.shards import part_index_path

_CHUNK_BYTES = 32_768 * layout.INDEX_DTYPE.itemsize
_HARMLESS = (LEASE, ".DS_Store", "lost+found")


def publish_split(
    root: str, staging: str, split: str, parts: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    """Writes a split's index, moves its shards, and returns its entry for dataset.json.

    Safe to repeat after a crash, as long as `staging` is still there.
    """
    shards = [shard for part in parts for shard in part["shards"]]
    records = sum(shard["records"] for shard in shards)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": layout.INDEX_DTYPE.descr, "fortran_order": False, "shape": (records,)}
    )
    crc = first_shard = 0
    with files.create(layout.index_path(root, split), staging) as index:
        index.write(header.getvalue())
        for part in parts:
            with files.open_read(part_index_path(staging, split, part["part"])) as file:
                while chunk := bytearray(file.read(_CHUNK_BYTES)):
                    entries: np.ndarray = np.frombuffer(chunk, layout.INDEX_DTYPE)
                    entries["shard"] += first_shard
                    crc = crc32c.crc32c(chunk, crc)
                    index.write(chunk)
            first_shard += len(part["shards"])

    staged = layout.split_folder(staging, split)
    # An earlier attempt on other inputs may have left shards that no part lists.
    for stray in set(files.children(staged)) - {shard["name"] for shard in shards}:
        files.remove(files.join(staged, stray))
    files.move_folder(staged, layout.split_folder(root, split))
    return {
        "records": records,
        "seconds": round(sum(part["seconds"] for part in parts), 6),
        "index_crc32c": crc,
        "shards": shards,
    }


def clear(root: str) -> None:
    """Removes a dataset, and nothing else that its folder holds."""
    files.remove(files.join(root, layout.DESCRIPTION))
    for name in files.children(root):
        if layout.is_ours(name) and name != layout.STAGING:
            files.remove(files.join(root, name))


def check_no_strangers(root: str) -> None:
    """Refuses a folder that holds anything but a dataset of ours, finished or not."""
    names = [name for name in files.children(root) if name not in _HARMLESS]
    is_ours = layout.STAGING in names or layout.is_dataset(root)
    strangers = [name for name in names if not (is_ours and layout.is_ours(name))]
    if strangers:
        raise DatasetError(
            f"{root} already holds {', '.join(map(repr, strangers[:3]))}. Choose an empty folder, "
            "or pass overwrite (--overwrite) to write the dataset there all the same."
        )
