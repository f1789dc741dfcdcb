"""Random access to one array in each of some records, whoever wrote them."""

import io
import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from tfx_audio.common.checks import KIB, MIB
from tfx_audio.records import index, layout, new_columns, table, tfrecord, views
from tfx_audio.records.decoder import AUDIO, Row
from tfx_audio.records.description import Description, Feature, Shard, Split
from tfx_audio.records.shard_file import ShardFile
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.storage import files, mappings

_ENTRY, _SPLIT = index.ENTRIES[1], "examples"
_ROWS_AT_ONCE = 1024


class ArrayIndex:
    """Notes where arrays lie in shards, and then gives them as the `audio` of a view.

    An array is read where it lies if it can be. One from a gzip shard, or one that was decoded or
    converted, is copied into a temporary file in `scratch`. So is one from remote storage, while
    a quarter of that disk is free.
    """

    def __init__(self, dtype: Any, rate: int, scratch: str | None) -> None:
        self._dtype, self._rate, self._scratch = np.dtype(dtype), rate, scratch
        self._copies = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._entries = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._rows = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._paths = {"": 0}
        self._inner: tuple[int, ...] = ()
        self.count = self.longest = self.total = 0

    def add(
        self,
        shard: ShardFile,
        offset: int,
        record: bytes,
        array: np.ndarray,
        pieces: Mapping[tuple[int, int], Row],
    ) -> None:
        """Adds a row for each (start, end) stretch of an array, from the record at `offset`."""
        content = np.ascontiguousarray(array, self._dtype).reshape(-1).view(np.uint8).data
        at = record.find(content) if self._can_read(shard) else -1
        if at < 0:
            number, at = 0, self._copies.tell()
            self._copies.write(content)
        else:
            number = self._paths.setdefault(shard.path, len(self._paths))
            at += offset + tfrecord.HEADER.size
        self._inner, size = array.shape[1:], len(content) // len(array)
        for (start, end), row in pieces.items():
            piece, length = content[start * size : end * size], end - start
            crc, seconds = tfrecord.checksum(piece), length / self._rate
            entry = at + start * size, len(piece), number, crc, length, seconds
            self._entries.write(_ENTRY.pack(*entry))
            self._rows.write(table.line(row))
            self.count, self.total = self.count + 1, self.total + length
            self.longest = max(self.longest, length)

    def view(self, storage: files.Storage, place: str, columns: Mapping[str, Any]) -> views.View:
        """Returns the rows added, with the features that `columns` gives Arrow types for."""
        import pyarrow as pa

        shape, largest = (None, *self._inner), (self.longest, *self._inner)
        split = Split(
            features={AUDIO: Feature("array", "float32", shape, largest)},
            sample_rates={self._rate},
            records=self.count,
            seconds=self.total / self._rate,
            index_crc32c=0,
            shards=[Shard("", self.count, 0)],
        )
        dataset = layout.Dataset(
            storage, place, Description(made_by="write", splits={_SPLIT: split})
        )
        self._copies.flush()
        with self._entries, self._rows:
            self._entries.seek(0)
            entries = mappings.spilled(iter(lambda: self._entries.read(MIB), b""))
            stored = _Arrays(
                _Reader(dataset, list(self._paths), self._copies, entries, self._dtype)
            )

            def chunks(name: str) -> Iterator[Any]:
                self._rows.seek(0)
                while lines := self._rows.readlines(256 * KIB):
                    yield pa.array([json.loads(line)[name] for line in lines], columns[name])

            added = {name: new_columns.typed(stored, name, chunks(name)) for name in columns}
        return views.Extended(stored, added)

    def _can_read(self, shard: ShardFile) -> bool:
        if shard.path.endswith(".gz") or not files.is_remote(shard.path):
            return not shard.path.endswith(".gz")
        disk = shutil.disk_usage(self._scratch or tempfile.gettempdir())
        return disk.free < disk.total / 4


class _Reader(SplitReader):
    """Its entries point at bare arrays, and shard 0 is the file of copies."""

    def __init__(
        self,
        dataset: layout.Dataset,
        paths: list[str],
        copies: IO[bytes],
        entries: memoryview,
        dtype: np.dtype[Any],
    ) -> None:
        super().__init__(dataset, _SPLIT)
        self._paths, self._copies, self._entries, self._dtype = paths, copies, entries, dtype
        self.is_remote = False
        self._head = 0

    def read_features(self, number: int, names: tuple[str, ...]) -> Row:
        values = np.frombuffer(self.read(number), self._dtype)
        return {AUDIO: values.reshape(-1, *self.features[AUDIO].shape[1:])}

    def _file(self, shard: int) -> io.FileIO | Any:
        if not shard:
            return self._copies
        return None if files.is_remote(self.paths[shard]) else super()._file(shard)


class _Arrays(views.Stored):
    def step(self) -> int:
        return _ROWS_AT_ONCE
