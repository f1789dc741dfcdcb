"""Reads the cells of a Parquet table."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora.tables import cell_values, roles

_BATCH_ROWS = 256


def unreadable(name: str, error: Exception) -> CorpusError:
    return CorpusError(f"{name} is not a readable Parquet file ({error}). Download it again.")


def byte_columns(table: pq.ParquetFile) -> dict[str, str]:
    """Returns the columns that hold bytes, each with the path to those."""
    found = {}
    for field in table.schema_arrow:
        if pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type):
            found[roles.normal(field.name)] = field.name
        elif pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0:
            found[roles.normal(field.name)] = f"{field.name}.bytes"
    return found


def cells(table: pq.ParquetFile, group: int) -> Iterator[dict[str, Any]]:
    """Yields each row of a row group, without its bytes."""
    blobs, class_names = byte_columns(table), _class_names(table)
    wanted = [name for name in table.schema_arrow.names if roles.normal(name) not in blobs]
    if not wanted:
        yield from ({} for _ in range(table.metadata.row_group(group).num_rows))
        return
    for batch in table.iter_batches(_BATCH_ROWS, [group], wanted, use_threads=False):
        for row in batch.to_pylist():
            yield {roles.normal(k): _cell(v, class_names.get(k, [])) for k, v in row.items()}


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
