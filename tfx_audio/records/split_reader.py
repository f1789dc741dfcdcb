"""Reads the records of one split of one dataset, by its index or in order."""

import bisect
import contextlib
import io
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import crc32c
import numpy as np

from tfx_audio.common.errors import DatasetError
from tfx_audio.native import extension
from tfx_audio.records import decoder, index, layout, table, tfrecord
from tfx_audio.records.audio_encodings import FLAC, RAW_DTYPES
from tfx_audio.records.decoder import AUDIO
from tfx_audio.records.description import Feature
from tfx_audio.records.shard_file import ShardFile
from tfx_audio.storage import files

MAX_OPEN_SHARDS = 64
_ALIGNMENT = 16

# Shared by all readers, so the bound holds for the process. Dropping a file from here closes it
# only when no thread still reads it, so no lock is needed, and none can be held across a fork.
_open_shards: dict[tuple[object, int], io.FileIO] = {}


class _Shard(io.FileIO):
    def __del__(self) -> None:
        self.close()


class SplitReader:
    """Checks every record that it gives.

    Attributes:
        raw_audio: The dtype of the stored samples, if the index alone says where they are.
    """

    def __init__(self, dataset: layout.Dataset, split: str) -> None:
        self.dataset, self.split = dataset, split
        self.count: int = dataset.split(split).records
        self.features: dict[str, Feature] = dataset.split(split).features
        self._paths = dataset.shard_paths(split)
        counts = [shard.records for shard in dataset.split(split).shards]
        self.firsts = [0, *itertools.accumulate(counts)]
        self.is_gzip = any(path.endswith(".gz") for path in self.paths[:1])
        self.is_remote = files.is_remote(dataset.root)
        self._entries: memoryview | None = None
        self._token, self._head = object(), tfrecord.HEADER.size
        self.version = dataset.split(split).format_version
        self._entry = index.ENTRIES[self.version]
        audio = self.features.get(AUDIO)
        self.has_flac = audio is not None and audio.encoding == FLAC
        self.lacks_stated_encoding = self.version == 1 and bool(audio and audio.kind == AUDIO)
        self.raw_audio = _raw_dtype(audio) if self.version > 1 and audio else None

    def __reduce__(self) -> tuple[Any, ...]:
        return SplitReader, (self.dataset, self.split)

    def __del__(self) -> None:
        token = getattr(self, "_token", None)
        for key in list(_open_shards or ()):
            if key[0] is token:
                _open_shards.pop(key, None)

    @property
    def paths(self) -> list[str]:
        return self.dataset.shard_paths(self.split) if self.dataset.staged else self._paths

    @property
    def index(self) -> np.ndarray:
        """The index, memory-mapped."""
        return np.frombuffer(self._entries or self._load_index(), index.DTYPES[self.version])

    def entry(self, number: int) -> tuple[Any, ...]:
        entries = self._entries or self._load_index()
        return self._entry.unpack_from(entries, number * self._entry.size)

    def is_cached(self, number: int) -> bool:
        """Says whether a record starts in the page cache. If that is unknown, says yes."""
        offset, _, shard, *_ = self.entry(number)
        if (file := self._file(shard)) is not None and hasattr(os, "RWF_NOWAIT"):
            try:
                os.preadv(file.fileno(), (bytearray(1),), offset, os.RWF_NOWAIT)
            except (OSError, OverflowError):
                return False
        return True

    def announce(self, number: int) -> None:
        """Has the system start to fetch a record, so that a batch's reads from disk overlap."""
        offset, length, shard, *_ = self.entry(number)
        if (file := self._file(shard)) is not None:
            # What is wrong with the entry is for `read` to report.
            with contextlib.suppress(OSError, OverflowError):
                size = length + tfrecord.FRAMING
                os.posix_fadvise(file.fileno(), offset, size, os.POSIX_FADV_WILLNEED)

    def read(self, number: int) -> memoryview:
        """Returns a record's checked bytes, in a new buffer."""
        offset, length, shard, crc = self.entry(number)[:4]
        offset += self._head
        file = self._file(shard)
        # The last feature is the largest array. An aligned end lets it be used where it lies.
        record = np.empty(length + -length % _ALIGNMENT, np.uint8).data[-length % _ALIGNMENT :]
        if file is not None and extension.is_built:
            status = extension.kernels.read(file.fileno(), offset, crc, record)
        elif length != (
            os.preadv(file.fileno(), (record,), offset)
            if file
            else self._read_remote(shard, offset, record)
        ):
            status = extension.CUT_SHORT
        else:
            status = 0 if length and tfrecord.checksum(record) == crc else extension.WRONG_CHECKSUM
        if status:
            raise self.failure(number, status)
        return record

    def failure(self, number: int, status: int) -> Exception:
        """Returns the error for a read that ended with one of the extension's statuses."""
        path = self.paths[self.entry(number)[2]]
        if status < 0:
            return OSError(-status, os.strerror(-status), path)
        problem = "is cut short" if status == extension.CUT_SHORT else "fails its checksum"
        return tfrecord.damaged(path, f"record {number} of the split {problem}")

    def __iter__(self) -> Iterator[memoryview]:
        return map(self.forwards(), range(self.count))

    def forwards(self) -> Callable[[int], memoryview]:
        """Returns a `read` for numbers that never fall, which streams gzip and remote shards."""
        if not self.is_gzip and not self.is_remote:
            return self.read
        numbered: Iterator[tuple[int, memoryview]] = iter(())
        end, at, record = 0, -1, memoryview(b"")

        def read(number: int) -> memoryview:
            nonlocal numbered, end, at, record
            if number >= end:
                shard = bisect.bisect_right(self.firsts, number) - 1
                numbered = enumerate(self.read_shard(shard), self.firsts[shard])
                end = self.firsts[shard + 1]
            while at < number:
                at, record = next(numbered)
            return record

        return read

    def shard(self, number: int) -> ShardFile:
        crcs = np.ascontiguousarray(self._checksums(number))
        digest = crc32c.crc32c(crcs.view(np.uint8).data)
        return ShardFile(self.dataset.storage, self.paths[number], len(crcs), digest)

    def shards(self) -> list[ShardFile]:
        return list(map(self.shard, range(len(self.paths))))

    def read_shard(self, number: int) -> Iterator[memoryview]:
        """Yields a shard's records in order, each checked against the index before it is used."""
        listed = iter(self._checksums(number))
        for record, crc in self.shard(number).with_checksums():
            if crc != next(listed, None):
                raise tfrecord.replaced(self.paths[number])
            yield record

    def check_shards(self) -> None:
        """Raises if a shard is missing, has changed in size, or starts as another one does."""
        self.dataset.check_shards(self.split)
        for number in range(len(self.paths)):
            next(self.read_shard(number))

    def _checksums(self, shard: int) -> np.ndarray:
        return self.index["crc"][self.firsts[shard] : self.firsts[shard + 1]]

    def small_features(self, names: Sequence[str] | None = None) -> Iterator[decoder.Row]:
        """Yields the table's rows, or some of its columns. Format 1 has none, so is read whole."""
        names = table.columns(self.features) if names is None else names
        if self.version > 1:
            return table.read(self.dataset, self.split, names)
        return (decoder.decode(record, names) for record in self)

    def read_features(self, number: int, names: tuple[str, ...]) -> decoder.Row:
        """Returns some of a record's features, with PCM16 audio left as int16."""
        record = self.read(number)
        audio = self.features[AUDIO] if names == (AUDIO,) else None
        if self.raw_audio is None or not (audio and audio.kind == AUDIO and len(audio.shape) == 1):
            return decoder.decode(record, names, scale=False)
        return {AUDIO: np.frombuffer(record, self.raw_audio, offset=self.entry(number)[6])}

    def require_random_access(self) -> None:
        if self.is_gzip:
            raise DatasetError(
                f"{self.dataset.root} has gzip shards, which give no random access. Iterate over "
                "the records, or write the dataset without compression."
            )

    def _file(self, shard: int) -> io.FileIO | None:
        """Returns the open shard; None if it is remote."""
        self.require_random_access()
        return None if self.is_remote else self.local_file(shard)

    def local_file(self, shard: int) -> io.FileIO:
        """Returns a shard, which stays open for as long as it is held."""
        if file := _open_shards.get((self._token, shard)):
            return file
        for key in list(_open_shards)[: max(0, len(_open_shards) + 1 - MAX_OPEN_SHARDS)]:
            _open_shards.pop(key, None)
        try:
            file = _open_shards[self._token, shard] = _Shard(self.paths[shard])
        except FileNotFoundError:
            raise tfrecord.damaged(self.paths[shard], "the shard is missing") from None
        return file

    def _read_remote(self, shard: int, offset: int, record: memoryview) -> int:
        try:
            data = self.dataset.storage.read_remote(self.paths[shard], offset, len(record))
        except FileNotFoundError:
            raise tfrecord.damaged(self.paths[shard], "the shard is missing") from None
        record[: len(data)] = data
        return len(data)

    def _load_index(self) -> memoryview:
        self._entries = index.load(self.dataset, self.split)
        return self._entries


def _raw_dtype(audio: Feature) -> np.dtype[Any] | None:
    if audio.kind == AUDIO:
        return RAW_DTYPES.get(audio.encoding or "")
    is_raw = audio.kind == "array" and not audio.encoding and audio.dtype not in ("string", "bytes")
    return decoder.numpy_dtype(audio.dtype.encode()) if is_raw else None


def shards_in(storage: files.Storage, folder: str) -> list[ShardFile]:
    """Lists the shards of an artifact's split. `folder` may end in "/*", but is never a glob."""
    folder = files.absolute(folder.removesuffix("/*"))
    root, _, name = folder.rpartition("/")
    split = name.removeprefix(layout.SPLIT_PREFIX)
    # A dataset with a damaged description must raise, and not be read as a stock artifact.
    if layout.is_dataset(storage, root) or storage.stat(files.join(root, layout.index_name(split))):
        dataset = layout.Dataset.open(root, storage)
        dataset.check_shards(split)
        return SplitReader(dataset, split).shards()
    return [ShardFile(storage, files.join(folder, name)) for name in storage.children(folder)]
