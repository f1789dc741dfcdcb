"""Rows of named cells, whatever file they came from."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tfx_audio.corpora.inventory import File


class TableRow(NamedTuple):
    """`problem` says why a row cannot be read; `cells` is then empty."""

    line: int
    cells: dict[str, Any]
    problem: str = ""


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows that can be read again and again.

    Attributes:
        use: Called if the table turns out to be a manifest, to count its files as used.
        header: The columns, unless each row has its own.
        roles: The columns whose meaning the format fixes.
        form: The format's name, if it is more than a table.
        sheet: Its name within a workbook.
    """

    rows: Callable[[], Iterator[TableRow]]
    use: Callable[[], None]
    header: list[str] | None = None
    roles: dict[str, str] = dataclasses.field(default_factory=dict)
    form: str = ""
    sheet: str = ""


class Row(NamedTuple):
    """A row whose audio has been found. `where` names it in messages."""

    where: str
    cells: dict[str, Any]
    audio: File
