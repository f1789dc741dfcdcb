"""Statistics that describe bulky features without holding their values."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0 import schema_pb2, statistics_pb2

from tfx_audio.components.plumbing import reading
from tfx_audio.records import wire
from tfx_audio.records.decoder import AUDIO, BITS, DTYPE, ENCODING, SHAPE
from tfx_audio.records.shard_file import ShardFile
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage

STATISTICS_FILE = "FeatureStats.pb"

# Nearly every record has its own value. SchemaGen would make a small corpus's values a domain,
# and ExampleValidator would then flag each new record.
_IDENTIFIERS = ("id", "source", "digest", "text", "ssrc")
_LONGEST_TEXT = 16_384
_WIDEST_NUMBERS = 1024


@dataclasses.dataclass(frozen=True)
class BulkyFeatureFilter:
    """Makes batches small enough for TFDV, which takes bytes for words and groups by them.

    Attributes:
        opaque: Bytes features. TFDV sees their lengths, and `restore` makes bytes of them again.
        dropped: Features that TFDV does not see.
    """

    opaque: frozenset[str]
    dropped: frozenset[str] = frozenset()

    @classmethod
    def for_shards(cls, shards: list[ShardFile]) -> "BulkyFeatureFilter":
        decode = reading.decoder(None).DecodeBatch
        found = (_opaque(decode([record])) for record in reading.sample(shards, 8))
        return cls(frozenset().union(*found))

    @classmethod
    def for_transformed(cls, batch: pa.RecordBatch, fixed_size: set[str]) -> "BulkyFeatureFilter":
        """Also drops frames and spectrograms, whose quantiles cost more than computing them."""
        dropped = {
            name
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
            if pa.types.is_floating(_leaves(column).type)
            and (name not in fixed_size or len(_leaves(column)) > _WIDEST_NUMBERS * batch.num_rows)
        }
        return cls(frozenset(_opaque(batch)), frozenset(dropped))

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for name, column in list(columns.items()):
            # These come and go with a value or a format version, so no schema should hold them.
            is_loose = (
                name.endswith(BITS)
                or (name.endswith(ENCODING) and name.removesuffix(ENCODING) in batch.schema.names)
                or (name.endswith(DTYPE) and name.removesuffix(DTYPE) + SHAPE not in columns)
            )
            if is_loose or name in self.dropped:
                del columns[name]
            elif name in self.opaque and _is_binary(_leaves(column)):
                columns[name] = _lengths(column)
        # Copied: the columns of a decoded batch share one owner, so any of them holds the audio.
        return pa.RecordBatch.from_pydict({n: pa.concat_arrays([c]) for n, c in columns.items()})

    def read(
        self, shard: ShardFile, *, schema: Any, budget: reading.Budget
    ) -> Iterator[pa.RecordBatch]:
        """Yields a shard's filtered batches. Decoding the audio would take five times as long."""
        if schema is not None:
            schema = copy.deepcopy(schema)
            for feature in (f for f in schema.feature if f.name in self.opaque):
                feature.type = schema_pb2.INT
        decode = reading.decoder(schema).DecodeBatch
        records: Iterator[wire.Buffer] = iter(shard)
        if self.opaque:
            records = (wire.with_lengths(memoryview(record), self.opaque) for record in records)
        return (self(decode(batch)) for batch in budget.batches(records))

    def restore(self, storage: Storage, folder: str) -> Any:
        """Corrects the statistics written to `folder`, and returns them."""
        statistics = read_statistics(folder, storage)
        for feature in (f for dataset in statistics.datasets for f in dataset.features):
            name = ".".join(feature.path.step)
            if name in self.opaque and feature.HasField("num_stats"):
                lengths = feature.num_stats
                described = statistics_pb2.BytesStatistics(
                    common_stats=lengths.common_stats,
                    avg_num_bytes=lengths.mean,
                    min_num_bytes=lengths.min,
                    max_num_bytes=lengths.max,
                    max_num_bytes_int=int(lengths.max),
                )
                feature.bytes_stats.CopyFrom(described)
                feature.type = statistics_pb2.FeatureNameStatistics.BYTES
            elif name in _IDENTIFIERS and feature.HasField("string_stats"):
                feature.string_stats.ClearField("rank_histogram")
        with storage.create(files.join(files.absolute(folder), STATISTICS_FILE)) as file:
            file.write(statistics.SerializeToString())
        return statistics


def read_statistics(folder: str, storage: Storage | None = None) -> Any:
    with (storage or Storage.of()).open(
        files.join(files.absolute(folder), STATISTICS_FILE)
    ) as file:
        return statistics_pb2.DatasetFeatureStatisticsList.FromString(file.read())


def bound(options: Any) -> Any:
    """Makes StatsOptions count values in a sketch; the exact count holds every distinct one."""
    options.use_sketch_based_topk_uniques = True
    return options


def _leaves(column: pa.Array) -> pa.Array:
    while pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = column.flatten()
    return column


def _is_binary(leaves: pa.Array) -> bool:
    return bool(pa.types.is_large_binary(leaves.type) or pa.types.is_binary(leaves.type))


def _opaque(batch: pa.RecordBatch) -> Iterator[str]:
    columns = dict(zip(batch.schema.names, map(_leaves, batch.columns), strict=True))
    for name, leaves in columns.items():
        if _is_binary(leaves):
            is_typed = name + DTYPE in columns and columns[name + DTYPE].to_pylist()[:1] != [b"str"]
            if name == AUDIO or is_typed or not all(map(_is_text, leaves.to_pylist())):
                yield name


def _is_text(value: bytes) -> bool:
    return len(value) <= _LONGEST_TEXT and value.decode(errors="ignore").encode() == value


def _lengths(column: pa.Array) -> pa.Array:
    lengths = pc.binary_length(column.values).cast(pa.int64())
    offsets = column.offsets.to_numpy().astype("int64")
    missing = [*column.is_null().to_pylist(), False]
    return pa.LargeListArray.from_arrays(pa.array(offsets, mask=np.array(missing)), lengths)
