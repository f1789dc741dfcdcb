"""The records' small features as CSV."""

import itertools
from typing import IO

from tfx_audio.common.cells import csv_writer
from tfx_audio.inspection.source import Source


def write_csv(source: Source, file: IO[bytes]) -> None:
    """Writes a line for each record."""
    firsts = (row for split in source.splits for row, _ in itertools.islice(source.heads(split), 1))
    names = list(dict.fromkeys(["id", *(name for row in firsts for name in row)]))
    write = csv_writer(file)
    write(["split", "seconds", *names])
    for split in source.splits:
        for row, seconds in source.heads(split):
            write([split, round(seconds, 6), *(row.get(name, "") for name in names)])
