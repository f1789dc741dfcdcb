"""Reads CSV and its relatives as people and spreadsheets save them."""

import collections
import csv
import itertools
import re
from collections.abc import Callable, Iterator

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora.file_kinds import is_audio_name
from tfx_audio.corpora.tables import cell_values, roles
from tfx_audio.corpora.tables.table import TableRow
from tfx_audio.corpora.texts import MAX_LINE_CHARACTERS

Lines = Callable[[], Iterator[str]]

_DELIMITERS = "\t,;|"
_HEAD_LINES = 50
_MOST_LINES_IN_A_ROW = 100


class NoAudioColumnError(CorpusError):
    """A table may be about something else than audio files."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} has no column of audio files. Name one 'audio' or 'path', or choose it with "
            "columns (--columns audio=COLUMN)."
        )


class Delimited:
    """A table of text. Lines above the header, such as a title, are skipped.

    Attributes:
        header: The columns' names; "column1" and so on if the table has no header.
    """

    def __init__(
        self,
        lines: Lines,
        name: str,
        is_heading: Callable[[str], bool],
        *,
        plain_quotes: bool = False,
        is_sheet: bool = False,
    ) -> None:
        """The header is the row with a cell that `is_heading`.

        With `plain_quotes`, a quote is taken for text unless the file shows otherwise. `is_sheet`
        says that we wrote the commas, between a workbook's cells.
        """
        self._lines, self._is_sheet = lines, is_sheet
        delimiters = "," if is_sheet else _DELIMITERS
        head = list(itertools.islice(lines(), _HEAD_LINES))
        shapes = [shape for d in delimiters if (shape := _shape(head, d, is_heading))]
        if not shapes:
            raise NoAudioColumnError(name)
        _, self._skip, self.delimiter, titles, self.has_header = max(shapes, key=lambda s: s[0])
        self._titles = titles if self.has_header else None
        names = map(roles.normal, titles) if self.has_header else [""] * len(titles)
        self.header = [title or f"column{n}" for n, title in enumerate(names, 1)]
        # A table need not start in a sheet's first column.
        untitled = (name for name, title in zip(self.header, titles, strict=True) if not title)
        self._margins = list(untitled) if is_sheet and self.has_header else []
        repeated = [title for title, count in collections.Counter(self.header).items() if count > 1]
        if repeated:
            raise CorpusError(f"{name} has more than one column named {repeated[0]!r}. Rename one.")
        self._quoted = True
        if self.delimiter in "\t|":
            self._quoted = self._uses_quotes(needs_proof=plain_quotes or self.delimiter == "|")

    def rows(self) -> Iterator[TableRow]:
        width = len(self.header)
        for line, cells, _ in self._records():
            cells = [cell.strip() for cell in cells]
            if not any(cells) or _trimmed(cells) == self._titles:
                continue
            if cells[0].startswith("#") and not any(map(is_audio_name, cells)):
                continue
            if any(cells[width:]):
                problem = (
                    f"it has {len(_trimmed(cells))} cells under {width} columns. Put quotes around "
                    f"a cell that holds {self.delimiter!r}."
                )
                yield TableRow(line, {}, problem)
            else:
                padded = itertools.chain(cells, itertools.repeat(""))
                named = dict(zip(self.header, map(self._cell, padded), strict=False))
                for margin in self._margins:
                    if not named[margin][0]:
                        del named[margin]
                yield TableRow(line, named)

    def _cell(self, text: str) -> cell_values.Cell:
        if "," not in text:
            return cell_values.cell(text)
        # With semicolons between cells, a comma is the decimal mark. With commas between them,
        # "3,17" is a list. Elsewhere only 1,234 is unclear.
        is_clear = self.delimiter == ";" or (
            (self.delimiter != "," or self._is_sheet)
            and not cell_values.AMBIGUOUS_NUMBER.fullmatch(text)
        )
        return cell_values.cell(text, decimal_comma=is_clear)

    def _uses_quotes(self, *, needs_proof: bool) -> bool:
        """Tab and pipe tables are often written with no quoting, and with quotes in their text."""
        has_proof = not needs_proof
        for _, cells, text in self._records():
            if text is None:
                return False
            has_proof |= text.startswith('"') or (
                '""' in text and any('"' in cell for cell in cells)
            )
        return has_proof

    def _records(self) -> Iterator[tuple[int, list[str], str | None]]:
        """Yields each row's line number, cells and text; no text if its quotes are not CSV's."""
        numbered = itertools.islice(enumerate(self._lines(), 1), self._skip, None)
        ahead: collections.deque[tuple[int, str]] = collections.deque()
        while True:
            number, line = ahead.popleft() if ahead else next(numbered, (0, ""))
            if not number:
                return
            if not self._quoted or '"' not in line:
                yield number, line.split(self.delimiter), line
                continue
            text, taken = line, 0
            while (cells := _parse(text, self.delimiter)) is None and text.count('"') % 2:
                if taken == len(ahead):
                    ahead.extend(itertools.islice(numbered, 1))
                # A quote that is never closed must not swallow the rows after it.
                if (
                    taken == len(ahead)
                    or taken == _MOST_LINES_IN_A_ROW
                    or len(text) > MAX_LINE_CHARACTERS
                    or self._is_whole_row(ahead[taken][1])
                ):
                    break
                text, taken = text + ahead[taken][1], taken + 1
            if cells is None:
                yield number, line.split(self.delimiter), None
            else:
                for _ in range(taken):
                    ahead.popleft()
                yield number, cells, text

    def _is_whole_row(self, line: str) -> bool:
        cells = line.split(self.delimiter)
        is_full = len(cells) >= len(self.header)
        return is_full and (self.delimiter in "\t|" or any(map(is_audio_name, cells)))


def _parse(text: str, delimiter: str) -> list[str] | None:
    if len(text) > csv.field_size_limit():
        csv.field_size_limit(2 * MAX_LINE_CHARACTERS)
    # Spaces around a quoted cell are common in typed tables, and the csv module allows only some.
    for attempt in (text, re.sub(rf'" {{1,100}}(?={re.escape(delimiter)}|$)', '"', text)):
        try:
            return next(
                csv.reader([attempt], delimiter=delimiter, strict=True, skipinitialspace=True), []
            )
        except csv.Error:
            continue
    return None


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _shape(
    head: list[str], delimiter: str, is_heading: Callable[[str], bool]
) -> tuple[tuple[int, int], int, str, list[str], bool] | None:
    """Returns a score, the lines to skip, the delimiter, the first row and if it is a header."""
    rows = [_trimmed(_parse(line, delimiter) or line.split(delimiter)) for line in head]
    filled = [(number, cells) for number, cells in enumerate(rows) if cells]
    data = next((n for n, cells in filled if any(map(is_audio_name, cells))), len(rows))
    above = [(number, cells) for number, cells in filled if number < data]
    named = [row for row in above if any(map(is_heading, row[1]))]
    if named:
        # Take the widest row, since a title can be one word such as "Audio".
        number, cells = max(named, key=lambda row: len(row[1]))
        return (len(cells), 1), number + 1, delimiter, cells, True
    if data < len(rows):
        width = max(len(cells) for number, cells in filled if number >= data)
        if above and len(above[-1][1]) >= max(2, len(rows[data])):
            return (len(above[-1][1]), 0), above[-1][0] + 1, delimiter, above[-1][1], True
        return (width, 0), data, delimiter, [""] * width, False
    # LJSpeech: no header, and names with no extension.
    wide = [(number, cells) for number, cells in filled if len(cells) > 1]
    if delimiter == "|" and 2 * len(wide) > len(filled):
        width = max(len(cells) for _, cells in wide)
        return (width, 0), wide[0][0], delimiter, [""] * width, False
    return None
