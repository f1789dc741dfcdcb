"""The feature table of one stored split, a column at a time."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator
from typing import Any

from tfx_audio.common import progress
from tfx_audio.common.checks import MIB
from tfx_audio.records import checksums, layout, table
from tfx_audio.records.columns import Column
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.storage import mappings


class StoredTable:
    """Unpacks a column when it is first asked for. Format 1 has no table, so one is built."""

    def __init__(self, reader: SplitReader) -> None:
        self._reader = reader
        self._columns: dict[str, Column] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredTable, (self._reader,)

    @functools.cached_property
    def group_rows(self) -> int:
        """How many rows take a few MiB, where they are at their largest."""
        with self._parquet() as file:
            sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
        return int(min(sizes[:-1], default=self._reader.count))

    def column(self, name: str) -> Column:
        if name not in self._columns:
            kind = table.arrow_type(self._reader.features[name])
            with self._parquet() as file:
                # A name with a dot in it is also taken for a path, which can match more columns.
                groups = (
                    file.read_row_group(n, [name], use_threads=False).column(name)
                    for n in range(file.num_row_groups)
                )
                self._columns[name] = Column(
                    a if a.type == kind else a.cast(kind) for g in groups for a in g.chunks
                )
        return self._columns[name]

    @contextlib.contextmanager
    def _parquet(self) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        dataset, name = self._reader.dataset, self._reader.split
        if (split := dataset.split(name)).format_version == 1:
            yield pq.ParquetFile(pa.BufferReader(pa.py_buffer(self._built)))
            mappings.release_pages(self._built)
            return
        path = dataset.path(layout.table_name(name))
        with checksums.open_checked(dataset.storage, path, split.table_crc32c) as file:
            yield pq.ParquetFile(file)

    @functools.cached_property
    def _built(self) -> memoryview:
        reader = self._reader
        with tempfile.TemporaryFile() as lines, tempfile.TemporaryFile() as built:
            for number, row in enumerate(reader.small_features()):
                progress.report("Building the table", number, reader.count)
                lines.write(table.line(row))
            lines.seek(0)
            table.write(built, [lines], reader.features)
            built.seek(0)
            return mappings.spilled(iter(functools.partial(built.read, MIB), b""))
