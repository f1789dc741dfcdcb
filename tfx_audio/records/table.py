"""The feature table: every feature of a split but the bulky ones, as Parquet in record order.

Writers keep their rows as JSON lines, which can be cut back, and which Arrow parses in bulk.
"""

import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

import msgspec
import numpy as np

from tfx_audio.common.checks import KIB, MIB
from tfx_audio.records import checksums, events, layout
from tfx_audio.records.decoder import AUDIO, Row
from tfx_audio.records.description import Feature, Split
from tfx_audio.storage.files import Storage

_LONGEST_ARRAY = 64
_CHUNK_BYTES, _GROUP_BYTES = 128 * KIB, 4 * MIB
# Parquet lacks these.
_STAND_INS = {"float16": "float32", "bfloat16": "float32", "float128": "float64"}


def _plain(value: Any) -> Any:
    """Returns a NumPy value, or a framework's tensor, as Python values."""
    if isinstance(value, np.ndarray | np.generic):
        return value.astype(_STAND_INS.get(value.dtype.name, value.dtype)).tolist()
    return np.asarray(value).tolist()


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)


def is_column(name: str, feature: Feature) -> bool:
    """Audio, bytes, and arrays with several axes or many numbers stay out of the table."""
    if feature.dtype == "bytes" or feature.dtype.startswith("complex"):
        return False
    if feature.kind in ("scalar", "list") or feature.dtype == "string":
        return True
    is_short = max(feature.largest, default=0) <= _LONGEST_ARRAY or name in events.FEATURES
    return name != AUDIO and len(feature.shape) <= 1 and is_short


def columns(features: Mapping[str, Feature]) -> list[str]:
    return [name for name, feature in features.items() if is_column(name, feature)]


def arrow_type(feature: Feature) -> Any:
    import pyarrow as pa

    kind = pa.type_for_alias(_STAND_INS.get(feature.dtype, feature.dtype))
    return pa.list_(kind) if feature.shape else kind


def line(row: Mapping[str, Any]) -> bytes:
    encoded = _ENCODER.encode(row)
    # The fast encoder writes NaN and infinity as null.
    return (json.dumps(row, default=_plain).encode() if b"null" in encoded else encoded) + b"\n"


def write(out: IO[bytes], parts: Iterable[IO[bytes]], features: Mapping[str, Feature]) -> None:
    """Writes files of lines as one table, holding a row group at a time."""
    import pyarrow as pa
    import pyarrow.json
    import pyarrow.parquet as pq

    schema = pa.schema((name, arrow_type(features[name])) for name in columns(features))
    parsing = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore")
    group: list[pa.Table] = []
    with pq.ParquetWriter(out, schema) as writer:
        held = 0
        for chunk in _chunks(parts) if schema.names else ():
            reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk) + 1)
            group.append(pyarrow.json.read_json(io.BytesIO(chunk), reading, parsing))
            if (held := held + len(chunk)) > _GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group, held = [], 0
        if group:
            writer.write_table(pa.concat_tables(group))


def _chunks(parts: Iterable[IO[bytes]]) -> Iterator[bytes]:
    for part in parts:
        while chunk := part.read(_CHUNK_BYTES) + part.readline():
            yield chunk


def read(dataset: layout.Dataset, split: str, names: Sequence[str]) -> Iterator[Row]:
    """Checks a split's table, and yields these columns of each row."""
    return read_file(
        dataset.storage, dataset.path(layout.table_name(split)), dataset.split(split), names
    )


def read_file(storage: Storage, path: str, described: Split, names: Sequence[str]) -> Iterator[Row]:
    import pyarrow.parquet as pq

    with checksums.open_checked(storage, path, described.table_crc32c) as file:
        if not names:
            yield from ({} for _ in range(described.records))
            return
        table = pq.ParquetFile(file)
        for group in range(table.num_row_groups):
            for batch in table.iter_batches(512, [group], names, use_threads=False):
                yield from batch.to_pylist()
