"""Writes records into shards bounded in bytes, with their part of the index and the table."""

import contextlib
import dataclasses
import gzip
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

from tfx_audio.common.checks import KIB, MIB
from tfx_audio.decoding import fingerprint
from tfx_audio.records import index, layout, table, tfrecord
from tfx_audio.records.description import Shard
from tfx_audio.records.wire import Buffer
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage


class EncodedRecord(NamedTuple):
    """A record, with what the index and the table say of it.

    Attributes:
        pieces: Its bytes, to be joined.
        audio_bytes: How many of the last of those are its audio.
        frames: Its length in samples, or the first axis of a written row's largest array.
        row: Its features that are not bulky.
        fingerprint: That of its audio; empty if it is not an ingested clip.
    """

    pieces: Sequence[Buffer]
    audio_bytes: int
    frames: int
    row: Mapping[str, Any]
    fingerprint: bytes = b""


@dataclasses.dataclass(frozen=True)
class Part:
    """What one writer made of one split. `sizes` has the bytes of its other files, by kind."""

    number: int
    seconds: float
    shards: list[Shard]
    sizes: dict[str, int]


@dataclasses.dataclass
class _Progress:
    """How far a writer has come: all that is needed to take it back there."""

    sizes: list[int] = dataclasses.field(default_factory=list)
    counts: list[int] = dataclasses.field(default_factory=list)
    seconds: float = 0.0
    table_bytes: int = 0


def part_path(staging: str, split: str, part: int, kind: str) -> str:
    """`kind` is layout.INDEX, layout.TABLE or layout.FINGERPRINTS."""
    return files.join(staging, "parts", f"{split}.{part:05d}.{kind}")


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
        self._index = open(self._local(layout.INDEX), "wb")  # noqa: SIM115
        self._table = open(self._local(layout.TABLE), "wb")  # noqa: SIM115
        self._prints = open(self._local(layout.FINGERPRINTS), "wb")  # noqa: SIM115
        self._file: IO[bytes] | None = None
        self._now = _Progress()
        self._kept = (0, 0, 0, 0.0, 0)
        self._published: list[Shard] = []

    def add(self, record: EncodedRecord, seconds: float) -> None:
        now, pieces = self._now, record.pieces
        length = sum(map(len, pieces))
        if self._file is None or now.sizes[-1] + length + tfrecord.FRAMING > self._shard_bytes:
            self._open(len(now.sizes), "wb")
            now.sizes.append(0)
            now.counts.append(0)
        assert self._file is not None
        crc = tfrecord.write_record(self._file, pieces)
        shard, audio = len(now.sizes) - 1, record.audio_bytes and length - record.audio_bytes
        self._index.write(
            index.ENTRY.pack(now.sizes[-1], length, shard, crc, record.frames, seconds, audio)
        )
        now.table_bytes += self._table.write(table.line(record.row))
        now.sizes[-1] += length + tfrecord.FRAMING
        now.counts[-1] += 1
        now.seconds += seconds
        self._prints.write(record.fingerprint)

    def keep(self) -> None:
        """Makes the records so far final."""
        now = self._now
        if now.sizes:
            self._kept = (
                len(now.sizes),
                now.sizes[-1],
                now.counts[-1],
                now.seconds,
                now.table_bytes,
            )
            if len(now.sizes) - 1 > len(self._published):
                self._publish(len(now.sizes) - 1)

    def undo(self) -> None:
        """Drops the records added since `keep`."""
        now = self._now
        shards, size, count, now.seconds, now.table_bytes = self._kept
        self._close_shard()
        for number in range(shards, len(now.sizes)):
            os.remove(self._local(number))
        del now.sizes[shards:], now.counts[shards:]
        if shards:
            now.sizes[-1], now.counts[-1] = size, count
            os.truncate(self._local(shards - 1), size)
            self._open(shards - 1, "ab")
        self._index.seek(sum(now.counts) * index.ENTRY.size)
        self._index.truncate()
        self._table.seek(now.table_bytes)
        self._table.truncate()
        self._prints.seek(min(self._prints.tell(), sum(now.counts) * fingerprint.DTYPE.itemsize))
        self._prints.truncate()

    def finish(self) -> Part:
        """Moves everything to the staging folder, and describes the part."""
        self._close_shard()
        self._publish(len(self._now.sizes))
        others = {layout.INDEX: self._index, layout.TABLE: self._table}
        if self._prints.tell() == sum(self._now.counts) * fingerprint.DTYPE.itemsize:
            others[layout.FINGERPRINTS] = self._prints
        sizes = {kind: file.tell() for kind, file in others.items()}
        for kind, file in others.items():
            file.close()
            self._storage.move(file.name, part_path(self._staging, self._split, self._part, kind))
        return Part(self._part, self._now.seconds, self._published, sizes)

    def __enter__(self) -> "ShardWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        # Whatever is still open is being thrown away, so it may fail to flush.
        for close in (self._index.close, self._table.close, self._prints.close, self._close_shard):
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
