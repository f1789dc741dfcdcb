"""Values as cells of a table that a spreadsheet may open."""

import codecs
import csv
import json
import re
from collections.abc import Callable, Iterable
from typing import IO, Any

import numpy as np

_GUARDED = re.compile(r"'+\s*[=+\-@]")


def csv_writer(file: IO[bytes]) -> Callable[[Iterable[Any]], None]:
    """Returns a function that writes a row. The mark at the start makes Excel read UTF-8."""
    table = csv.writer(codecs.getwriter("utf-8-sig")(file, "backslashreplace"))
    return lambda cells: table.writerow(map(spreadsheet_safe, cells))


def guarded(text: str) -> str:
    """Returns `spreadsheet_safe` text that `unguarded` turns back exactly."""
    return "'" + text if _GUARDED.match("'" + text) else text


def unguarded(text: str) -> str:
    return text[1:] if _GUARDED.match(text) else text


def spreadsheet_safe(value: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula, and spells out NUL, which CSV lacks."""
    if not isinstance(value, str):
        if isinstance(value, dict):
            return json.dumps(value, ensure_ascii=False)
        is_list = isinstance(value, list) or np.ndim(value)
        return json.dumps(list(value), ensure_ascii=False, default=float) if is_list else value
    is_formula = value.lstrip()[:1] in tuple("=+-@") or value[:1] in tuple("\t\r\n")
    return "'" * is_formula + value.replace("\0", r"\x00")
