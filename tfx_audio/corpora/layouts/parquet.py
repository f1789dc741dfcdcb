"""Parquet tables that hold audio as bytes, as Hugging Face publishes them."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora import names, splits
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.corpora.layouts import manifests
from tfx_audio.corpora.options import CorpusOptions
from tfx_audio.corpora.parquet_audio import open_table
from tfx_audio.corpora.references import Reference, Reject
from tfx_audio.corpora.tables import cell_values, roles
from tfx_audio.storage.locations import FILE, PARQUET, FileLocation

_BATCH_ROWS = 256


def read(inventory: Inventory, file: File, options: CorpusOptions) -> Iterator[Reference | Reject]:
    """Lists a table's rows without reading its audio."""
    if file.place.kind != FILE:
        raise CorpusError(f"{file.name} is a table inside an archive. Unpack it first.")
    try:
        with inventory.open(file) as opened:
            yield from _references(open_table(opened), inventory, file, options)
    except pa.ArrowException as error:
        raise CorpusError(
            f"{file.name} is not a readable Parquet file ({error}). Download it again."
        ) from None


def _references(
    table: pq.ParquetFile, inventory: Inventory, file: File, options: CorpusOptions
) -> Iterator[Reference | Reject]:
    fields = {roles.normal(field.name): field for field in table.schema_arrow}
    blobs = {name: leaf for name, field in fields.items() if (leaf := _bytes_leaf(field))}
    chosen = dict(options.columns or {})
    if "audio" not in chosen and blobs:
        chosen["audio"] = "audio" if "audio" in blobs else next(iter(blobs))
    assigned = roles.assign(list(fields), chosen, file.name)
    if assigned.get("audio") not in blobs:
        raise CorpusError(
            f"{file.name} has no column of audio bytes, only {', '.join(fields)}. If it lists "
            "files, save it as CSV or JSON lines."
        )
    leaf = blobs[assigned["audio"]]
    wanted = [field.name for name, field in fields.items() if name not in blobs]
    class_names = _class_names(table)
    folders = filter(splits.is_split_name, inventory.folders(file.name))
    split = splits.split_in_name(names.stem(names.base(file.name))) or next(folders, None)
    first, version = (
        0,
        listed.version if (listed := inventory.storage.stat(file.place.path)) else "",
    )
    for group in range(table.num_row_groups):
        described = table.metadata.row_group(group)
        size = described.total_byte_size // max(1, described.num_rows)
        batches = table.iter_batches(_BATCH_ROWS, [group], wanted, use_threads=False)
        rows = (row for batch in batches for row in batch.to_pylist())
        for number in range(first, first + described.num_rows):
            row = next(rows) if wanted else {}
            cells = {roles.normal(k): _cell(v, class_names.get(k, [])) for k, v in row.items()}
            place = FileLocation(
                file.place.path,
                size,
                file.place.stamp,
                PARQUET,
                number,
                [group, first, leaf],
                version,
            )
            name = f"{file.name}#{number}"
            yield manifests.to_reference(cells, assigned, File(name, place), split, name)
        first += described.num_rows


def _bytes_leaf(field: pa.Field) -> str | None:
    if pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type):
        return str(field.name)
    if pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0:
        return f"{field.name}.bytes"
    return None


def _class_names(table: pq.ParquetFile) -> dict[str, list[str]]:
    """Hugging Face stores a label as a number, and the names in the file's metadata."""
    try:
        features = json.loads(table.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        # A list of labels has its names one level down.
        inner = {name: f.get("feature", f) for name, f in features.items() if isinstance(f, dict)}
        return {name: list(f["names"]) for name, f in inner.items() if "names" in f}
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}


def _cell(value: Any, class_names: list[str]) -> Any:
    if class_names and isinstance(value, int):
        return class_names[value] if 0 <= value < len(class_names) else ""
    if isinstance(value, list):
        named = [_cell(item, class_names) for item in value] if class_names else value
        return json.loads(cell_values.as_text(named))
    return value if value is None or isinstance(value, int | float) else cell_values.as_text(value)
