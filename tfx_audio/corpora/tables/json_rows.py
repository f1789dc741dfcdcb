"""Reads manifests in JSON: a line for each clip, a list, or an object keyed by id."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from tfx_audio.common.checks import MIB, format_size
from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora.tables import roles
from tfx_audio.corpora.tables.delimited import Lines, TableRow

# A single document has to be parsed whole.
MAX_DOCUMENT_BYTES = 32 * MIB


class _Written(float):
    """A number that remembers its spelling, so that the label 1.50 stays 1.50."""

    text: str


def _float(text: str) -> _Written:
    number = _Written(text)
    number.text = text
    return number


def _parse(text: str) -> Any:
    return json.loads(text, parse_float=_float)


def _filled(lines: Lines) -> Iterator[tuple[int, str]]:
    numbered = ((number, line.strip()) for number, line in enumerate(lines(), 1))
    return ((n, line) for n, line in numbered if line and not line.startswith(("#", "//", "```")))


def is_json(lines: Lines) -> bool:
    return next(_filled(lines), (0, ""))[1].startswith(("{", "["))


def rows(lines: Lines, name: str, size: int) -> Iterator[TableRow]:
    filled = _filled(lines)
    head = [_line(*pair) for pair in itertools.islice(filled, 2)]
    is_keyed = len(head) == 1 and all(isinstance(v, dict) for v in head[0].cells.values())
    is_indented = (
        bool(head) and bool(head[0].problem) and not next(_filled(lines))[1].startswith('{"')
    )
    if not (is_keyed or is_indented):
        yield from head
        yield from itertools.starmap(_line, filled)
        return
    if size > MAX_DOCUMENT_BYTES:
        raise CorpusError(
            f"{name} is one JSON document of {format_size(size)}, and the limit is "
            f"{format_size(MAX_DOCUMENT_BYTES)}. Write it as JSON lines, one clip to a line."
        )
    try:
        document = _parse("\n".join(line for _, line in _filled(lines)))
    except (ValueError, RecursionError) as error:
        raise CorpusError(f"{name} is not valid JSON ({error}). Mend it.") from None
    if isinstance(document, dict):
        if len(document) == 1 and isinstance(only := next(iter(document.values())), list):
            document = only
        elif all(isinstance(value, dict) for value in document.values()):
            document = [{"id": key} | value for key, value in document.items()]
        else:
            document = [document]
    yield from itertools.starmap(_row, enumerate(document, 1))


def _line(number: int, line: str) -> TableRow:
    try:
        return _row(number, _parse(line))
    except (ValueError, RecursionError) as error:
        return TableRow(number, {}, f"it is not valid JSON ({error}). Mend the line.")


def _row(number: int, value: Any) -> TableRow:
    if not isinstance(value, dict):
        return TableRow(number, {}, "it is not a JSON object. Write one object for each clip.")
    return TableRow(
        number, {roles.normal(key) or "column": _cell(item) for key, item in value.items()}
    )


def _cell(value: Any) -> Any:
    if isinstance(value, _Written):
        return value.text, float(value)
    if isinstance(value, dict) and isinstance(value.get("path"), str):
        return value["path"]
    return json.loads(json.dumps(value)) if isinstance(value, dict | list) else value
