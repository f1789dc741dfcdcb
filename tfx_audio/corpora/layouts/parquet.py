"""Parquet tables that hold audio as bytes, as Hugging Face publishes them."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.corpora.layouts import listings
from tfx_audio.corpora.options import CorpusOptions
from tfx_audio.corpora.parquet_audio import open_table
from tfx_audio.corpora.references import Inputs
from tfx_audio.corpora.tables import arrow_rows, roles
from tfx_audio.corpora.tables.clips import ClipReader
from tfx_audio.corpora.tables.table import Row
from tfx_audio.storage.locations import FILE, PARQUET, FileLocation


def holds_bytes(inventory: Inventory, file: File) -> bool:
    """Says whether a table holds audio bytes, and not paths. An unreadable one counts too."""
    try:
        with inventory.open(file) as opened:
            return bool(arrow_rows.byte_columns(open_table(opened)))
    except pa.ArrowException:
        return True


def read(inventory: Inventory, file: File, options: CorpusOptions, *, among_others: bool) -> Inputs:
    """Lists a table's rows without reading its audio."""
    if file.place.kind != FILE:
        raise CorpusError(f"{file.name} is a table inside an archive. Unpack it first.")
    inventory.mark_used(file.name)
    folders = inventory.folders(file.name)
    split = listings.table_split(file.name, folders, among_others=among_others)
    try:
        with inventory.open(file) as opened:
            table = open_table(opened)
            blobs, chosen = arrow_rows.byte_columns(table), dict(options.columns or {})
            columns = list(map(roles.normal, table.schema_arrow.names))
            if "audio" not in chosen and blobs:
                chosen["audio"] = "audio" if "audio" in blobs else next(iter(blobs))
            assigned = roles.assign(columns, chosen, file.name)
            if assigned.get("audio") not in blobs:
                raise CorpusError(
                    f"{file.name} has no column of audio bytes, only {', '.join(columns)}. If it "
                    "lists files, pass --layout manifest."
                )
            inventory.notes.columns |= dict.fromkeys(blobs, "not used") | {
                assigned["audio"]: "audio"
            }
            reader = ClipReader(file.name, assigned, options, inventory.header, inventory.notes)
            yield from reader.read(_rows(table, blobs[assigned["audio"]], inventory, file), split)
    except pa.ArrowException as error:
        raise arrow_rows.unreadable(file.name, error) from None


def _rows(table: pq.ParquetFile, leaf: str, inventory: Inventory, file: File) -> Iterator[Row]:
    path, stamp, first = file.place.path, file.place.stamp, 0
    version = listed.version if (listed := inventory.storage.stat(path)) else ""
    for group in range(table.num_row_groups):
        described = table.metadata.row_group(group)
        size = described.total_byte_size // max(1, described.num_rows)
        for number, cells in enumerate(arrow_rows.cells(table, group), first):
            place = FileLocation(path, size, stamp, PARQUET, number, [group, first, leaf], version)
            name = f"{file.name}#{number}"
            yield Row(name, cells, File(name, place))
        first += described.num_rows
