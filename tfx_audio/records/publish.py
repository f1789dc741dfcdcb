"""Moves a staged dataset into its folder, so that the old one or the new one is always whole.

1. Every new file waits under `.staging`, at the name that it will have. The description is last.
2. The old description moves into `.staging`. From here on readers use the new one, and look for
   each of its files in `.staging` first.
3. The files that only the old description lists are removed, and the new ones move into place.
4. The new description moves into place.

Whoever next writes to the folder finishes steps 3 and 4, or forgets step 1.
"""

import contextlib
import io
import os
from collections.abc import Iterable, Sequence

import crc32c
import numpy as np

from tfx_audio.common.errors import DatasetError
from tfx_audio.records import layout
from tfx_audio.records.description import Contents, Description, Split
from tfx_audio.records.shard_writer import Part, part_index_path
from tfx_audio.storage import files
from tfx_audio.storage.locks import LEASE

_CHUNK_BYTES = 32_768 * layout.INDEX_DTYPE.itemsize
_HARMLESS = (LEASE, ".DS_Store", "lost+found")
_REPLACED = "replaced.json"
_STAGED = (layout.DESCRIPTION, layout.REJECTS, layout.INDEX, layout.INGEST_STATE, _REPLACED,
           "scratch", "parts", "references", "rejects", "committed", "plan")  # fmt: skip


def join_parts(staging: str, split: str, parts: Sequence[Part], contents: Contents) -> Split:
    """Stages a split's index, and returns its entry for dataset.json."""
    shards = [shard for part in parts for shard in part.shards]
    records = sum(shard.records for shard in shards)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": layout.INDEX_DTYPE.descr, "fortran_order": False, "shape": (records,)}
    )
    crc = first_shard = 0
    with files.create(files.join(staging, layout.index_name(split))) as index:
        index.write(header.getvalue())
        for part in parts:
            with files.open_read(part_index_path(staging, split, part.number)) as file:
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


def prepare(root: str, overwrite: bool) -> layout.Dataset | None:
    """Settles what a killed run left, and returns the dataset that `root` holds, if any."""
    staging = files.join(root, layout.STAGING)
    for name in files.children(staging):
        if name not in _STAGED and not name.startswith((layout.SPLIT_PREFIX, ".")):
            raise _in_the_way(files.join(staging, name))
    if files.stat(files.join(root, layout.DESCRIPTION)):
        if not layout.is_dataset(root):
            raise _in_the_way(files.join(root, layout.DESCRIPTION))
        files.remove(files.join(staging, layout.DESCRIPTION))
        if not files.stat(files.join(staging, layout.INGEST_STATE)):
            files.remove(staging)
    elif files.stat(files.join(staging, layout.DESCRIPTION)):
        _move_into_place(root)
    else:
        strangers = [n for n in files.children(root) if n not in (*_HARMLESS, layout.STAGING)]
        if strangers and not overwrite:
            raise DatasetError(
                f"{root} already holds {', '.join(map(repr, strangers[:3]))}. Choose an empty "
                "folder, or pass overwrite (--overwrite) to write the dataset beside them."
            )
        return None
    return layout.Dataset.open(root)


def check_free(root: str, names: Iterable[str], old: layout.Dataset | None) -> None:
    """Refuses to use a name that holds a file which the old dataset does not list."""
    ours = set(layout.file_names(old.description) if old else ())
    held: dict[str, set[str]] = {}
    for name in names:
        folder, _, base = files.join(root, name).rpartition("/")
        if folder not in held:
            if folder != root and files.stat(folder):
                raise _in_the_way(folder)
            held[folder] = set(files.children(folder))
        if base in held[folder] and name not in ours:
            raise _in_the_way(files.join(root, name))


def commit(root: str, description: Description, old: layout.Dataset | None) -> None:
    """Replaces `old` with the dataset described. Files that are not staged are kept from it."""
    staging = files.join(root, layout.STAGING)
    check_free(root, layout.file_names(description), old)
    files.write_json(files.join(staging, layout.DESCRIPTION), description)
    if old:
        # A power cut must not lose the new files once the old ones are gone.
        for name in (*layout.staged_names(root, description), layout.DESCRIPTION):
            files.flush(files.join(staging, name))
        files.move(files.join(root, layout.DESCRIPTION), files.join(staging, _REPLACED))
    _move_into_place(root)


def discard_staging(root: str) -> None:
    """Removes the staging folder, unless it holds part of the only whole dataset."""
    staging = files.join(root, layout.STAGING)
    is_needed = files.stat(files.join(staging, layout.DESCRIPTION)) and not layout.is_dataset(root)
    if not is_needed:
        # First, since what is left of a staging folder without these is never trusted.
        for name in (layout.DESCRIPTION, layout.INGEST_STATE):
            files.remove(files.join(staging, name))
        files.remove(staging)


def _move_into_place(root: str) -> None:
    staging = files.join(root, layout.STAGING)
    new = layout.read_description(files.join(staging, layout.DESCRIPTION))
    assert new is not None
    if replaced := layout.read_description(files.join(staging, _REPLACED)):
        for name in sorted(set(layout.file_names(replaced)) - set(layout.file_names(new))):
            files.remove(files.join(root, name))
            if "/" in name:
                with contextlib.suppress(OSError):
                    os.rmdir(os.path.dirname(files.join(root, name)))
    for name in (*layout.staged_names(root, new), layout.DESCRIPTION):
        files.move(files.join(staging, name), files.join(root, name))
    discard_staging(root)


def _in_the_way(path: str) -> DatasetError:
    return DatasetError(
        f"{path} is in the way, and is not part of a dataset of ours, so it is never replaced. "
        "Move it, or choose another folder."
    )
