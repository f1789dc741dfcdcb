"""Writes records into shards bounded in bytes, with their part of the index."""

import contextlib
import dataclasses
import gzip
import os
import shutil
import tempfile
from collections.abc import Sequence
from typing import IO

from tfx_audio.common.checks import KIB, MIB
from tfx_audio.records import layout, tfrecord
from tfx_audio.records.description import Shard
from tfx_audio.records.wire import Buffer
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage


@dataclasses.dataclass(frozen=True)
class Part:
    """The shards that one writer made of one split."""

    number: int
    seconds: float
    shards: list[Shard]


@dataclasses.dataclass
class _Progress:
    """How far a writer has come: all that is needed to take it back there."""

    sizes: list[int] = dataclasses.field(default_factory=list)
    counts: list[int] = dataclasses.field(default_factory=list)
    seconds: float = 0.0


def part_index_path(staging: str, split: str, part: int) -> str:
    return files.join(staging, "parts", f"{split}.{part:05d}.index")


class ShardWriter:
    """Writes one part of one split into a staging folder.

    Shards grow in a local scratch folder, where `undo` can cut them back, and move to their
    fixed names once complete. Two writers of the same part therefore cannot mix their bytes.
    """

    def __init__(
        self,
        storage: Storage,
        staging: str,
        split: str,
        part: int,
        *,
        shard_bytes: int,
        compression: str | None = None,
    ) -> None:
        self._storage, self._staging, self._split, self._part = storage, staging, split, part
        self._shard_bytes, self._compression = shard_bytes, compression
        scratch_root = None if files.is_remote(staging) else files.join(staging, "scratch")
        if scratch_root:
            os.makedirs(scratch_root, exist_ok=True)
        self._scratch = tempfile.mkdtemp(prefix="tfx_audio-", dir=scratch_root)
        self._index = open(self._local("index"), "wb")  # noqa: SIM115
        self._file: IO[bytes] | None = None
        self._now = _Progress()
        self._kept = (0, 0, 0, 0.0)
        self._published: list[Shard] = []

    def add(self, pieces: Sequence[Buffer], *, frames: int, seconds: float) -> None:
        """Appends a record, given as pieces to join."""
        now = self._now
        length = sum(map(len, pieces))
        if self._file is None or now.sizes[-1] + length + tfrecord.FRAMING > self._shard_bytes:
            self._open(len(now.sizes), "wb")
            now.sizes.append(0)
            now.counts.append(0)
        assert self._file is not None
        crc = tfrecord.write_record(self._file, pieces)
        shard = len(now.sizes) - 1
        self._index.write(
            layout.INDEX_ENTRY.pack(now.sizes[-1], length, shard, crc, frames, seconds)
        )
        now.sizes[-1] += length + tfrecord.FRAMING
        now.counts[-1] += 1
        now.seconds += seconds

    def keep(self) -> None:
        """Makes the records so far final."""
        now = self._now
        if now.sizes:
            self._kept = (len(now.sizes), now.sizes[-1], now.counts[-1], now.seconds)
            self._publish(len(now.sizes) - 1)

    def undo(self) -> None:
        """Drops the records added since `keep`."""
        now = self._now
        shards, size, count, now.seconds = self._kept
        self._close_shard()
        for number in range(shards, len(now.sizes)):
            os.remove(self._local(number))
        del now.sizes[shards:], now.counts[shards:]
        if shards:
            now.sizes[-1], now.counts[-1] = size, count
            os.truncate(self._local(shards - 1), size)
            self._open(shards - 1, "ab")
        self._index.seek(sum(now.counts) * layout.INDEX_ENTRY.size)
        self._index.truncate()

    def finish(self) -> Part:
        """Moves everything to the staging folder, and describes the part."""
        self._close_shard()
        self._index.close()
        self._publish(len(self._now.sizes))
        self._storage.move(
            self._local("index"), part_index_path(self._staging, self._split, self._part)
        )
        return Part(self._part, self._now.seconds, self._published)

    def __enter__(self) -> "ShardWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        # Whatever is still open is being thrown away, so it may fail to flush.
        for close in (self._index.close, self._close_shard):
            with contextlib.suppress(OSError):
                close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _local(self, name: int | str) -> str:
        return os.path.join(self._scratch, str(name))

    def _open(self, number: int, mode: str) -> None:
        self._close_shard()
        self._file = open(self._local(number), mode, buffering=128 * KIB)  # noqa: SIM115

    def _close_shard(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _publish(self, upto: int) -> None:
        for number in range(len(self._published), upto):
            local, name = self._local(number), f"part-{self._part:05d}-{number:05d}.tfrecord"
            if self._compression:
                local, name = _gzip(local), name + ".gz"
            size = os.path.getsize(local)
            self._storage.move(
                local, files.join(layout.split_folder(self._staging, self._split), name)
            )
            self._published.append(Shard(name, self._now.counts[number], size))


def _gzip(path: str) -> str:
    # No name and no time in the header, so that the same records give the same bytes.
    with (
        open(path, "rb") as plain,
        open(path + ".gz", "wb") as stored,
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=stored, mtime=0) as packed,
    ):
        shutil.copyfileobj(plain, packed, MIB)
    os.remove(path)
    return path + ".gz"
