"""Reads manifests in JSON: a line for each clip, a list, or an object keyed by id."""

import io
import itertools
import json
from collections.abc import Iterator
from typing import Any

from tfx_audio.common.checks import MIB, format_size
from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora.tables import roles
from tfx_audio.corpora.tables.table import TableRow
from tfx_audio.corpora.texts import MAX_LINE_CHARACTERS, Text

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


def _filled(text: Text) -> Iterator[tuple[int, str]]:
    numbered = ((n, line.strip()) for n, line in enumerate(text.lines(MAX_DOCUMENT_BYTES), 1))
    return ((n, line) for n, line in numbered if line and not line.startswith(("#", "//", "```")))


def is_json(text: Text) -> bool:
    return next(_filled(text), (0, ""))[1].startswith(("{", "["))


def rows(text: Text) -> Iterator[TableRow]:
    name, filled = text.file.name, _filled(text)
    first = list(itertools.islice(filled, 2))
    if not _is_document([line for _, line in first]):
        yield from itertools.starmap(_line, itertools.chain(first, filled))
        return
    whole = io.StringIO()
    for _, line in itertools.chain(first, filled):
        if whole.write(line + "\n") and whole.tell() > MAX_DOCUMENT_BYTES:
            raise CorpusError(
                f"{name} is one JSON document, and is over the limit of "
                f"{format_size(MAX_DOCUMENT_BYTES)}. Write it as JSON lines, one clip to a line."
            )
    try:
        document = _parse(whole.getvalue())
    except (ValueError, RecursionError) as error:
        raise CorpusError(f"{name} is not valid JSON ({error}). Fix it.") from None
    if isinstance(document, dict):
        if len(document) == 1 and isinstance(only := next(iter(document.values())), list):
            document = only
        elif all(isinstance(value, dict) for value in document.values()) and not any(
            roles.is_audio_column(key, {}) for key in document
        ):
            document = [{"id": key} | value for key, value in document.items()]
        else:
            document = [document]
    yield from itertools.starmap(_row, enumerate(document, 1))


def _is_document(first_lines: list[str]) -> bool:
    """Says whether the file is one JSON document, and not a line of JSON for each clip."""
    if len(first_lines) < 2:
        return bool(first_lines)
    return bool(_line(1, first_lines[0]).problem) and not first_lines[0].startswith('{"')


def _line(number: int, line: str) -> TableRow:
    if len(line) > MAX_LINE_CHARACTERS:
        problem = f"it is over the limit of {MAX_LINE_CHARACTERS:,} characters. Shorten it."
        return TableRow(number, {}, problem)
    try:
        return _row(number, _parse(line))
    except (ValueError, RecursionError) as error:
        return TableRow(number, {}, f"it is not valid JSON ({error}). Fix the line.")


def _row(number: int, value: Any) -> TableRow:
    if not isinstance(value, dict):
        return TableRow(number, {}, "it is not a JSON object. Write one object for each clip.")
    cells = {roles.normal(key) or "column": _cell(item) for key, item in value.items()}
    for key, item in list(cells.items()):
        # SpeechBrain names a stretch as {"file": ..., "start": ..., "stop": ...}, in samples.
        if isinstance(item, dict) and isinstance(item.get("file"), str):
            cells[key] = item["file"]
            cells.setdefault("start_sample", item.get("start", 0))
            cells.setdefault("stop_sample", item.get("stop"))
    return TableRow(number, cells)


def _cell(value: Any) -> Any:
    if isinstance(value, _Written):
        return value.text, float(value)
    if isinstance(value, dict) and isinstance(value.get("path"), str):
        return value["path"]
    return json.loads(json.dumps(value)) if isinstance(value, dict | list) else value
