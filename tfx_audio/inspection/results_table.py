"""Each record's truth and result, as CSV."""

import contextlib
import csv
from collections.abc import Callable, Iterator

from tfx_audio.common.cells import spreadsheet_safe
from tfx_audio.records.decoder import Row
from tfx_audio.tasks.task import Result, Task


@contextlib.contextmanager
def writer(path: str | None, task: Task) -> Iterator[Callable[[Row, Result], None]]:
    """Gives a function that writes a record's line. With no path, it writes nothing."""
    if path is None:
        yield lambda row, result: None
        return
    with open(path, "w", encoding="utf-8-sig", newline="") as file:
        table, names = csv.writer(file), list[str]()

        def write(row: Row, result: Result) -> None:
            cells = {name: row.get(name, "") for name in ("id", "split", "speaker")}
            cells |= {name: row[name] for name in task.columns}
            cells |= {f"predicted_{name}": value for name, value in result.items()}
            cells["is_right"] = task.mistake_size(row, result) <= 0
            if not names:
                names.extend(cells)
                table.writerow(names)
            table.writerow(spreadsheet_safe(cells[name]) for name in names)

        yield write
