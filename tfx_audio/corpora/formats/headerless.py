"""Tables with no header: LJSpeech's, its relatives', and those whose columns the user numbers."""

import difflib
import itertools
import re
from collections.abc import Iterator, Mapping

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora.file_kinds import is_audio_name
from tfx_audio.corpora.notes import Notes
from tfx_audio.corpora.tables import cell_values
from tfx_audio.corpora.tables.delimited import Delimited
from tfx_audio.corpora.tables.table import Table, TableRow
from tfx_audio.corpora.texts import Text

_SAMPLE_ROWS = 50


class NoHeaderError(CorpusError):
    """A table lists audio, but does not say what its other columns are."""

    def __init__(self, name: str, width: int) -> None:
        super().__init__(
            f"{name} has no header, so its {width} columns could mean anything. Add one, or "
            "number them: --columns audio=1,label=2."
        )


def piped(table: Delimited, text: Text, notes: Notes) -> Table:
    """Reads id|text, id|text|normalized text, and the forms with a speaker before or after."""
    sample = [row.cells for row in itertools.islice(table.rows(), _SAMPLE_ROWS) if row.cells]
    values = [[cell_values.as_text(row[column]) for row in sample] for column in table.header]
    spoken = max(range(1, len(values)), key=lambda n: _wordiness(values[n]))
    is_ljspeech = len(values) == 2 or _is_same_speech(values[1], values[2])
    named = {1: "text", 2: "normalized_text"}
    if not is_ljspeech:
        named = {spoken: "text"} | ({3 - spoken: "speaker"} if len(values) == 3 else {})
    table.header = ["id", *(named.get(n, f"column{n + 1}") for n in range(1, len(values)))]

    def use() -> None:
        text.use()
        if not is_ljspeech:
            message = (
                f"They have no header, and were read as {'|'.join(table.header)}; to change that, "
                "number the columns, as in --columns audio=1,text=2"
            )
            notes.add("guessed-columns", message, text.file.name)

    return Table(table.rows, use, table.header, form="LJSpeech" * is_ljspeech)


def spaced(text: Text, chosen: Mapping[str, str]) -> Table | None:
    """Reads lines of words, the last column taking the rest, as in "a.wav some words"."""
    numbers = [int(column) for column in map(str, chosen.values()) if column.isdecimal()]
    first = next(filter(None, map(str.split, text.lines())), [""])
    if not numbers:
        if len(first) > 1 and is_audio_name(first[0]):
            raise NoHeaderError(text.file.name, len(first))
        return None
    header = [f"column{n}" for n in range(1, max(numbers) + 1)]

    def rows() -> Iterator[TableRow]:
        for number, line in enumerate(text.lines(), 1):
            if words := line.strip().split(maxsplit=len(header) - 1):
                cells = itertools.zip_longest(header, map(cell_values.cell, words), fillvalue="")
                yield TableRow(number, dict(cells))

    return Table(rows, text.use, header)


def first_path(line: str) -> str:
    """Returns a line up to the end of its first audio file's name, or else all of it."""
    ends = (found.start() for found in re.finditer(r"[\s,;|]", line[:1000]))
    return next((line[:end] for end in ends if is_audio_name(line[:end])), line).strip('"')


def _wordiness(values: list[str]) -> tuple[int, int, int]:
    return sum(len(value.split()) for value in values), len(set(values)), sum(map(len, values))


def _is_same_speech(first: list[str], second: list[str]) -> bool:
    """Says whether the second column is blank, or is the first one spelled another way."""
    a, b = (" ".join(values).lower()[:2000] for values in (first, second))
    words = sorted([len(a.split()), len(b.split())])
    are_sentences = words[0] > 2 * len(first) and 2 * words[0] > words[1]
    return (
        not b.strip() or are_sentences or difflib.SequenceMatcher(None, a, b, False).ratio() > 0.6
    )
