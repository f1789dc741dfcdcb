"""Reads examples in batches bounded in bytes."""

import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa
import tensorflow_transform.beam as tft_beam

from tfx_audio.components.plumbing import private_api
from tfx_audio.components.plumbing.private_api import example_coder
from tfx_audio.ingestion.beam_flags import READ_STEP
from tfx_audio.records.shard_file import ShardFile

# The records, their Arrow form and their tensors exist side by side.
COPIES = 3
_MOST_ROWS = 1000


@dataclasses.dataclass(frozen=True)
class Budget:
    """How many records may share a batch.

    Attributes:
        memory: A worker's budget in bytes. Half goes to a batch, and half to what follows it.
        growth: The bytes that a record costs for each of its own.
        least: The bytes that any record costs, however small.
    """

    memory: int
    growth: float = COPIES
    least: float = 0

    def batches(self, records: Iterable[bytes | memoryview]) -> Iterator[list[bytes]]:
        batch: list[bytes] = []
        highest = 0.0
        for record in records:
            cost = max(self.least, len(record) * self.growth)
            # A step may pad every row to the longest, so each counts as the most costly.
            if batch and (
                len(batch) == _MOST_ROWS or (len(batch) + 1) * max(highest, cost) > self.memory / 2
            ):
                yield batch
                batch, highest = [], 0.0
            batch.append(bytes(record))
            highest = max(highest, cost)
        if batch:
            yield batch


def sample(shards: Sequence[ShardFile], count: int) -> Iterator[bytes]:
    """Yields the first records of some shards."""
    records = (record for shard in shards for record in shard.for_tensorflow())
    return map(bytes, itertools.islice(records, count))


def decoder(schema: Any) -> Any:
    arguments = [] if schema is None else [schema.SerializeToString()]
    return example_coder.ExamplesToRecordBatchDecoder(*arguments)


def read_batches(shard: ShardFile, schema: Any, budget: Budget) -> Iterator[pa.RecordBatch]:
    decode = decoder(schema).DecodeBatch
    return map(decode, budget.batches(shard.for_tensorflow()))


class ReadShards(beam.PTransform):
    """Yields what `read` gives for each shard. Only the shards' names are shuffled."""

    def __init__(
        self, shards: Sequence[ShardFile], read: Callable[[ShardFile], Iterator[Any]]
    ) -> None:
        super().__init__()
        self.shards, self.read = list(shards), read
        self.feeds_a_pass = False

    def expand(self, pipeline: Any) -> Any:
        batches = (
            pipeline
            | "ListShards" >> beam.Create(self.shards).with_output_types(ShardFile)
            | READ_STEP >> beam.FlatMap(_call, self.read).with_output_types(pa.RecordBatch)
        )
        batches.lineage = (self,)
        return batches


def _call(shard: ShardFile, read: Any) -> Any:
    return read(shard)


class StreamingPipeline(beam.Pipeline):
    """Reads shards again wherever a runner would otherwise hold their batches.

    A local runner holds all that a Flatten joins, and TFX joins splits and spans so. It also holds
    what a step must take while that step waits for a side input, and each pass of Transform's
    analysis waits for the pass before it. So a Flatten of reads becomes one read of all their
    shards, and each pass after the first gets a read of its own. A read that is left with no
    use is dropped.

    A collection's `lineage` is the read that it comes from, then the steps applied since.
    """

    def run(self, *arguments: Any, **options: Any) -> Any:
        private_api.drop_unused(self, ReadShards)
        return super().run(*arguments, **options)

    def apply(self, transform: Any, pvalueish: Any = None, label: str | None = None) -> Any:
        if isinstance(transform, tft_beam.AnalyzeDatasetWithCache):
            # TF Transform's own copies of a read share its shuffle, so the runner joins them again.
            with tft_beam.Context(use_deep_copy_optimization=False):
                return super().apply(transform, pvalueish, label)
        if isinstance(transform, beam.Flatten) and pvalueish:
            lineages: list[Any] = [getattr(part, "lineage", ()) for part in pvalueish]
            if all(len(lineage) == 1 for lineage in lineages):
                shards = [shard for (read,) in lineages for shard in read.shards]
                return super().apply(ReadShards(shards, lineages[0][0].read), self, label)
        lineage = getattr(pvalueish, "lineage", ())
        # Beam takes the label off and calls this method again.
        if label or not lineage or not isinstance(transform, beam.ParDo):
            return super().apply(transform, pvalueish, label)
        if not transform.side_inputs:
            result = super().apply(transform, pvalueish)
            result.lineage = (*lineage, transform)
            return result
        read, *steps = lineage
        if read.feeds_a_pass:
            read = ReadShards(read.shards, read.read)
            pvalueish = self | f"ReadAgainFor{transform.label}" >> read
            for number, step in enumerate(steps):
                pvalueish |= f"Repeat{number}For{transform.label}" >> copy.copy(step)
        read.feeds_a_pass = True
        return super().apply(transform, pvalueish)
