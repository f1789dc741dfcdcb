"""Tables with no header: LJSpeech's, its relatives', and those whose columns the user numbers."""

import difflib
import itertools
import re
from collections.abc import Callable, Iterator, Mapping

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


def guessed(table: Delimited, text: Text, notes: Notes) -> Table:
    """Reads a file and its transcript, with a speaker or the normalized text beside them.

    Pipes mark such a table. With another separator, a column of sentences must.
    """
    sample = [row.cells for row in itertools.islice(table.rows(), _SAMPLE_ROWS) if row.cells]
    values = [[cell_values.as_text(row[column]) for row in sample] for column in table.header]
    audio = next((n for n, column in enumerate(values) if any(map(is_audio_name, column))), 0)
    rest = [n for n in range(len(values)) if n != audio]
    spoken = max(rest, key=lambda n: _wordiness(values[n]))
    is_piped = table.delimiter == "|"
    if not is_piped and not _are_sentences(values[spoken]):
        raise NoHeaderError(text.file.name, len(values))
    is_ljspeech = is_piped and not audio and (len(rest) == 1 or _is_same_speech(*values[1:3]))
    if is_ljspeech:
        named = {1: "text", 2: "normalized_text"}
    else:
        named = dict.fromkeys(rest if len(rest) == 2 else (), "speaker") | {spoken: "text"}
    table.header = [(named | {audio: "id"}).get(n, f"column{n + 1}") for n in range(len(values))]
    if is_ljspeech:
        return Table(table.rows, text.use, table.header, form="LJSpeech")
    return Table(table.rows, _use_with_warning(text, table.header, notes), table.header)


def spaced(text: Text, chosen: Mapping[str, str], notes: Notes) -> Table | None:
    """Reads lines of words, the last column taking the rest, as in "a.wav some words"."""
    numbers = [int(column) for column in map(str, chosen.values()) if column.isdecimal()]
    header, use = [f"column{n}" for n in range(1, max(numbers, default=0) + 1)], text.use
    if not numbers:
        head = list(itertools.islice(filter(None, map(str.split, text.lines())), _SAMPLE_ROWS))
        if not head or len(head[0]) == 1 or not is_audio_name(head[0][0]):
            return None
        if not _are_sentences([" ".join(words[1:]) for words in head]):
            raise NoHeaderError(text.file.name, len(head[0]))
        header = ["id", "text"]
        use = _use_with_warning(text, header, notes)

    def rows() -> Iterator[TableRow]:
        for number, line in enumerate(text.lines(), 1):
            if words := line.strip().split(maxsplit=len(header) - 1):
                cells = itertools.zip_longest(header, map(cell_values.cell, words), fillvalue="")
                yield TableRow(number, dict(cells))

    return Table(rows, use, header)


def first_path(line: str) -> str:
    """Returns a line up to the end of its first audio file's name, or else all of it."""
    ends = (found.start() for found in re.finditer(r"[\s,;|]", line[:1000]))
    return next((line[:end] for end in ends if is_audio_name(line[:end])), line).strip('"')


def _use_with_warning(text: Text, header: list[str], notes: Notes) -> Callable[[], None]:
    def use() -> None:
        text.use()
        message = (
            f"They have no header, and were read as {', '.join(header)}; to change that, number "
            "the columns, as in --columns audio=1,text=2"
        )
        notes.add("guessed-columns", message, text.file.name)

    return use


def _are_sentences(values: list[str]) -> bool:
    """Says whether a column holds sentences. Labels are shorter, and they repeat."""
    words = sum(word[0].isalpha() for value in values for word in value.split())
    return words >= 3 * len(values) > 0 and 2 * len(set(values)) > len(values)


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
