"""Applies a finished transform graph: writes its output, and computes Transform's statistics.

The stock executor does this in the pipeline that analyses, and holds the whole output in memory
while it waits for the graph to be written. In a pipeline of its own there is nothing to wait for.
"""

import contextlib
import copy
import functools
import gzip
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, cast

import apache_beam as beam
import pyarrow as pa
import tensorflow as tf
import tensorflow_data_validation as tfdv
import tensorflow_transform as tft
from google.protobuf import text_format

from tfx_audio.components.plumbing import private_api, reading, statistics
from tfx_audio.components.plumbing.private_api import (
    example_coder,
    labels,
    shared,
    stats_options_util,
)
from tfx_audio.ingestion.beam_flags import READ_STEP
from tfx_audio.records import tfrecord
from tfx_audio.records.shard_file import ShardFile
from tfx_audio.records.split_reader import shards_in
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage


class _Graph:
    """A transform graph as a function from one Arrow batch to another."""

    def __init__(self, folder: str) -> None:
        self.output = tft.TFTransformOutput(folder)
        self.raw_schema = self.output.raw_metadata.schema
        self.schema = self.output.transformed_metadata.schema
        self._adapter = private_api.ExampleTFXIO(lambda _: None, self.raw_schema).TensorAdapter()
        self._layer = self.output.transform_features_layer()
        self._function = tf.function(
            lambda inputs: self._layer(inputs), [self._adapter.TypeSpecs()], autograph=False
        )
        self._converter = private_api.tensors_to_arrow(self.schema)

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return self._converter.convert(self._function(self._adapter.ToBatchTensors(batch)))


class _TransformShard(beam.DoFn):
    """Transforms a shard into a shard, and yields what the statistics need of it."""

    def __init__(
        self, graph: str, budget: reading.Budget, bulky_filter: statistics.BulkyFeatureFilter | None
    ) -> None:
        super().__init__()
        self._folder, self._budget, self._bulky_filter = graph, budget, bulky_filter
        self._shared = shared.Shared()

    def process(self, task: Any) -> Any:
        shard, target = task
        self._graph = graph = self._shared.acquire(lambda: _Graph(self._folder))
        encoder = example_coder.RecordBatchToExamplesEncoder(graph.schema)
        with _created(shard.storage, target) as file:
            for batch in map(graph, reading.read_batches(shard, graph.raw_schema, self._budget)):
                if file:
                    for record in encoder.encode(batch):
                        tfrecord.write_record(file, [record])
                if self._bulky_filter:
                    yield self._bulky_filter(batch)


@contextlib.contextmanager
def _created(storage: Storage, path: str) -> Iterator[IO[bytes] | None]:
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(storage.create(path)) if path else None
        if path.endswith(".gz"):
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 1, file, 0)))
        yield file


def materialize(
    storage: Storage,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    budget: reading.Budget,
    suffix: str,
) -> None:
    """Fills the outputs of the stock executor that come after analysis."""
    folder = outputs[labels.TRANSFORM_METADATA_OUTPUT_PATH_LABEL]
    patterns = inputs[labels.TRANSFORM_DATA_PATHS_LABEL]
    prefixes = outputs[labels.TRANSFORM_MATERIALIZE_OUTPUT_PATHS_LABEL]
    wants_statistics = labels.PRE_TRANSFORM_OUTPUT_STATS_PATH_LABEL in outputs
    if not (prefixes or wants_statistics):
        return
    tasks = [
        (shard, prefix and f"{files.absolute(prefix)}-{number:05d}{suffix}")
        for pattern, prefix in zip(patterns, prefixes or [""] * len(patterns), strict=True)
        for number, shard in enumerate(shards_in(storage, pattern))
    ]
    report = _Report(storage, inputs, outputs, _Graph(folder)) if wants_statistics else None
    with inputs[labels.MAKE_BEAM_PIPELINE_FN]() as pipeline:
        transform = _TransformShard(folder, budget, report.after if report else None)
        transformed = (
            pipeline
            | "ListShards" >> beam.Create(tasks)
            | READ_STEP >> beam.ParDo(transform).with_output_types(pa.RecordBatch)
        )
        if report:
            report.compute(pipeline, transformed, reading.Budget(budget.memory))
    if report:
        report.finish()


class _Report:
    """The statistics, schemas and anomalies from before and after the transform."""

    def __init__(
        self, storage: Storage, inputs: Mapping[str, Any], outputs: Mapping[str, Any], graph: _Graph
    ) -> None:
        self._storage, self._outputs = storage, outputs
        self._raw_schema, self._schema = graph.raw_schema, graph.schema
        self._shards = analysis_shards(storage, inputs)
        self.before = statistics.BulkyFeatureFilter.for_shards(self._shards)
        first = reading.decoder(graph.raw_schema).DecodeBatch(list(reading.sample(self._shards, 1)))
        fixed_size = {feature.name for feature in graph.schema.feature if feature.HasField("shape")}
        self.after = statistics.BulkyFeatureFilter.for_transformed(graph(first), fixed_size)

        update = inputs.get(labels.STATS_OPTIONS_UPDATER_FN) or (lambda _, options: options)
        assets = files.join(files.absolute(graph.output.transform_savedmodel_dir), "assets")
        vocabularies = {name: files.join(assets, name) for name in storage.children(assets)}
        kinds = stats_options_util.StatsType
        before = tfdv.StatsOptions(schema=copy.deepcopy(graph.raw_schema))
        after = tfdv.StatsOptions(schema=copy.deepcopy(graph.schema), vocab_paths=vocabularies)
        self._before_options = statistics.bound(update(kinds.PRE_TRANSFORM, before))
        self._after_options = statistics.bound(update(kinds.POST_TRANSFORM, after))

    def compute(self, pipeline: Any, transformed: Any, budget: reading.Budget) -> None:
        read = functools.partial(self.before.read, schema=self._raw_schema, budget=budget)
        raw = pipeline | "ReadRaw" >> reading.ReadShards(self._shards, read)
        for name, batches, options, label in (
            ("Raw", raw, self._before_options, labels.PRE_TRANSFORM_OUTPUT_STATS_PATH_LABEL),
            (
                "Transformed",
                transformed,
                self._after_options,
                labels.POST_TRANSFORM_OUTPUT_STATS_PATH_LABEL,
            ),
        ):
            path = files.join(self._outputs[label], statistics.STATISTICS_FILE)
            _ = (
                batches
                | f"Describe{name}" >> tfdv.GenerateStatistics(options)
                | f"Write{name}" >> tfdv.WriteStatisticsToBinaryFile(path)
            )

    def finish(self) -> None:
        self.before.restore(
            self._storage, self._outputs[labels.PRE_TRANSFORM_OUTPUT_STATS_PATH_LABEL]
        )
        described = self.after.restore(
            self._storage, self._outputs[labels.POST_TRANSFORM_OUTPUT_STATS_PATH_LABEL]
        )
        raw_schema = self._before_options.schema or self._raw_schema
        schema = self._after_options.schema or self._schema
        anomalies = tfdv.validate_statistics(described, _without(schema, self.after.dropped))
        for label, name, content in (
            (
                labels.PRE_TRANSFORM_OUTPUT_SCHEMA_PATH_LABEL,
                "schema.pbtxt",
                text_format.MessageToBytes(raw_schema),
            ),
            (
                labels.POST_TRANSFORM_OUTPUT_SCHEMA_PATH_LABEL,
                "schema.pbtxt",
                text_format.MessageToBytes(schema),
            ),
            (
                labels.POST_TRANSFORM_OUTPUT_ANOMALIES_PATH_LABEL,
                "SchemaDiff.pb",
                anomalies.SerializeToString(),
            ),
        ):
            with self._storage.create(
                files.join(files.absolute(self._outputs[label]), name)
            ) as file:
                file.write(content)


def analysis_shards(storage: Storage, inputs: Mapping[str, Any]) -> list[ShardFile]:
    patterns: Sequence[str] = inputs[labels.ANALYZE_DATA_PATHS_LABEL]
    return [shard for pattern in patterns for shard in shards_in(storage, pattern)]


def _without(schema: Any, names: frozenset[str]) -> Any:
    reduced = copy.deepcopy(schema)
    del reduced.feature[:]
    reduced.feature.extend(feature for feature in schema.feature if feature.name not in names)
    return reduced
