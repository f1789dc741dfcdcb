"""The records' small features as CSV."""

import csv
import itertools

from tfx_audio.common.cells import spreadsheet_safe
from tfx_audio.inspection.source import Source


def write_csv(source: Source, path: str) -> None:
    """Writes a line for each record."""
    firsts = (row for split in source.splits for row, _ in itertools.islice(source.heads(split), 1))
    names = list(dict.fromkeys(["id", *(name for row in firsts for name in row)]))
    # The mark at the start is what makes Excel read UTF-8.
    with open(path, "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(spreadsheet_safe, ["split", "seconds", *names]))
        for split in source.splits:
            for row, seconds in source.heads(split):
                cells = [split, round(seconds, 6), *(row.get(name, "") for name in names)]
                writer.writerow(map(spreadsheet_safe, cells))
