"""Reads audio bytes out of a Parquet table."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from tfx_audio.common.checks import MIB
from tfx_audio.common.errors import DecodeError
from tfx_audio.storage.locations import FileLocation


def open_table(file: IO[bytes]) -> pq.ParquetFile:
    # With a buffer, a column is read page by page instead of a row group at a time.
    return pq.ParquetFile(file, buffer_size=MIB, pre_buffer=False)


class AudioColumn:
    """Reads rows' audio, forward within a row group."""

    def __init__(self, file: IO[bytes]) -> None:
        self._table = open_table(file)
        self._group, self._row = -1, -1
        self._rows: Iterator[pa.RecordBatch] = iter(())

    def read(self, place: FileLocation) -> bytes:
        group, first, leaf = place.detail
        try:
            if group != self._group or place.offset <= self._row:
                self._rows = self._table.iter_batches(1, [group], [leaf], use_threads=False)
                self._group, self._row = group, first - 1
            while self._row < place.offset:
                batch = next(self._rows)
                self._row += 1
        except (pa.ArrowException, StopIteration, OSError) as error:
            # Arrow reports a damaged page as an OSError with no number.
            if getattr(error, "errno", None):
                raise
            self._group = -1
            raise DecodeError(f"its table is damaged here ({error}). Download it again.") from None
        value = batch.column(0)[0].as_py()
        return (value["bytes"] if isinstance(value, dict) else value) or b""
