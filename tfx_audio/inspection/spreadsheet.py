"""The records' small features as CSV."""

import csv
import itertools
import json
from typing import Any

import numpy as np

from tfx_audio.inspection.source import Source


def write_csv(source: Source, path: str) -> None:
    """Writes a line for each record."""
    firsts = (row for split in source.splits for row, _ in itertools.islice(source.heads(split), 1))
    names = list(dict.fromkeys(["id", *(name for row in firsts for name in row)]))
    # The mark at the start is what makes Excel read UTF-8.
    with open(path, "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, ["split", "seconds", *names]))
        for split in source.splits:
            for row, seconds in source.heads(split):
                cells = [split, round(seconds, 6), *(row.get(name, "") for name in names)]
                writer.writerow(map(inert, cells))


def inert(value: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula, and spells out NUL, which CSV lacks."""
    if not isinstance(value, str):
        if isinstance(value, dict):
            return json.dumps(value, ensure_ascii=False)
        is_list = isinstance(value, list) or np.ndim(value)
        return json.dumps(list(value), ensure_ascii=False, default=float) if is_list else value
    is_formula = value.lstrip()[:1] in tuple("=+-@") or value[:1] in tuple("\t\r\n")
    return "'" * is_formula + value.replace("\0", r"\x00")
