"""Opens a file as the tables that it holds."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping

from tfx_audio.corpora import file_kinds
from tfx_audio.corpora.formats import headerless, label_studio, lhotse, tracks
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.corpora.tables import json_rows, roles, workbook
from tfx_audio.corpora.tables.delimited import Delimited, NoAudioColumnError
from tfx_audio.corpora.tables.table import Table, TableRow
from tfx_audio.corpora.texts import Text


def open_tables(
    inventory: Inventory, file: File, chosen: Mapping[str, str], *, plain_quotes: bool = False
) -> list[Table]:
    """Raises CorpusError if the file holds no table that could list audio."""
    suffix = file_kinds.text_suffix(file.name)
    if suffix in ("xlsx", "xlsm"):
        return _sheets(inventory, file, chosen)
    if suffix == "parquet":
        use = functools.partial(inventory.mark_used, file.name)
        return [Table(lambda: _parquet_rows(inventory, file), use)]
    text = Text(inventory, file)
    if not json_rows.is_json(text):
        table = _delimited(inventory, text, chosen, plain_quotes)
        return [label_studio.with_a_row_for_each_region(table)]
    first = next(json_rows.rows(text), None)
    if (found := lhotse.tables(inventory, text, first.cells if first else {})) is not None:
        return found
    return [label_studio.with_a_row_for_each_region(Table(lambda: json_rows.rows(text), text.use))]


def first_column(inventory: Inventory, file: File) -> Table:
    """Reads a file as a list of paths or names, with whatever follows them left out."""
    text = Text(inventory, file)

    def rows() -> Iterator[TableRow]:
        for number, line in enumerate(text.lines(), 1):
            if (line := line.strip()) and not line.startswith("#"):
                yield TableRow(number, {"column1": headerless.first_path(line)})

    return Table(rows, text.use, ["column1"], {"audio": "column1"})


def _delimited(
    inventory: Inventory, text: Text, chosen: Mapping[str, str], plain_quotes: bool
) -> Table:
    name, is_heading = text.file.name, functools.partial(roles.is_audio_column, chosen=chosen)
    try:
        table = Delimited(text.lines, name, is_heading, plain_quotes=plain_quotes)
    except NoAudioColumnError:
        if spaced := headerless.spaced(text, chosen, inventory.notes):
            return spaced
        raise
    if tracks.is_raven(table):
        # Its times continue from one file to the next, which only `tracks` handles.
        raise NoAudioColumnError(name)
    if not table.has_header and not chosen and len(table.header) > 1:
        return headerless.guessed(table, text, inventory.notes)
    return Table(table.rows, text.use, table.header)


def _sheets(inventory: Inventory, file: File, chosen: Mapping[str, str]) -> list[Table]:
    with inventory.open(file) as opened:
        sheets = [sheet for sheet in workbook.sheets(opened, file.name) if any(sheet.lines())]
    is_heading = functools.partial(roles.is_audio_column, chosen=chosen)
    found: dict[str, Delimited] = {}
    for sheet in sheets:
        with contextlib.suppress(NoAudioColumnError):
            table = found[sheet.name] = Delimited(sheet.lines, file.name, is_heading, is_sheet=True)
            if not table.has_header and not chosen and len(table.header) > 1:
                raise headerless.NoHeaderError(f"{file.name}[{sheet.name}]", len(table.header))
    if not found:
        raise NoAudioColumnError(file.name)

    def use() -> None:
        inventory.mark_used(file.name)
        while sheets:
            if (name := sheets.pop(0).name) not in found:
                message = "Skipped, as they have no column of audio files"
                inventory.notes.add("unread-sheet", message, f"{file.name}[{name}]")

    # Only a sheet among several is named, since the name may then be a split's.
    return [
        Table(table.rows, use, table.header, sheet=name * (len(found) > 1))
        for name, table in found.items()
    ]


def _parquet_rows(inventory: Inventory, file: File) -> Iterator[TableRow]:
    import pyarrow as pa

    from tfx_audio.corpora.parquet_audio import open_table
    from tfx_audio.corpora.tables import arrow_rows

    try:
        with inventory.open(file) as opened:
            table = open_table(opened)
            groups = (arrow_rows.cells(table, group) for group in range(table.num_row_groups))
            for number, cells in enumerate(itertools.chain.from_iterable(groups), 1):
                yield TableRow(number, cells)
    except pa.ArrowException as error:
        raise arrow_rows.unreadable(file.name, error) from None
