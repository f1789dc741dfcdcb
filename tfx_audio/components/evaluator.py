"""Evaluator, in bounded memory."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from tensorflow_model_analysis.proto import config_pb2
from tfx import v1 as tfx

from tfx_audio.common import checks
from tfx_audio.components.plumbing import bounded, private_api, reading
from tfx_audio.components.plumbing.private_api import evaluator_executor, executor_spec
from tfx_audio.components.plumbing.statistics import BulkyFeatureFilter
from tfx_audio.records.shard_file import ShardFile
from tfx_audio.records.split_reader import shards_in

# What a record becomes on its way through a model: samples, features and activations.
_GROWTH = 16


class Executor(bounded.BoundedExecutor, evaluator_executor.Executor):
    """The stock executor, on bounded batches that hold the audio once."""

    def run_bounded(
        self,
        input_dict: dict[str, Any],
        output_dict: dict[str, Any],
        exec_properties: dict[str, Any],
    ) -> None:
        budget = reading.Budget(self.memory, _GROWTH)

        def reader(pattern: str, schema: Any, raw_column: str) -> private_api.ExampleTFXIO:
            shards = shards_in(self.storage, pattern)
            # With a schema, TFMA makes a tensor of every feature that it lists.
            bulky = BulkyFeatureFilter.for_shards(shards).opaque if schema is None else frozenset()
            read = functools.partial(
                _read, schema=schema, budget=budget, bulky=bulky, raw_column=raw_column
            )
            return private_api.ExampleTFXIO(
                lambda _: reading.ReadShards(shards, read), schema, raw_column
            )

        private_api.run_evaluator(self, reader, input_dict, output_dict, exec_properties)


def _read(
    shard: ShardFile, *, schema: Any, budget: reading.Budget, bulky: frozenset[str], raw_column: str
) -> Iterator[pa.RecordBatch]:
    decode = reading.decoder(schema).DecodeBatch
    for records in budget.batches(shard.for_tensorflow()):
        batch = decode(records)
        columns = {name: batch.column(name) for name in batch.schema.names if name not in bulky}
        raw = pa.array([[record] for record in records], pa.large_list(pa.large_binary()))
        yield pa.RecordBatch.from_pydict(columns | {raw_column: raw})


class AudioEvaluator(tfx.components.Evaluator):
    """An Evaluator whose batches are bounded in bytes. Give it the raw examples.

    Args:
        examples, model, baseline_model, **stock_arguments: As for the stock component.
        eval_config: By default `AudioEvaluator.config()`.
        memory: The budget for each worker's buffers, on top of its imports and the models.
        workers: How many shards a local runner takes at once; by default one for each core.
    """

    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(
        self,
        examples: Any,
        model: Any = None,
        baseline_model: Any = None,
        *,
        eval_config: Any = None,
        memory: int | str = checks.DEFAULT_MEMORY,
        workers: int | None = None,
        **stock_arguments: Any,
    ) -> None:
        super().__init__(
            examples,
            model,
            baseline_model,
            eval_config=eval_config or self.config(),
            **stock_arguments,
        )
        bounded.add_budget(self, memory, workers)

    @staticmethod
    def config(
        *,
        min_accuracy: float = 0.0,
        max_drop: float = 0.01,
        slices: Sequence[str] = ("label", "speaker"),
    ) -> Any:
        """Returns an EvalConfig for a model that `tfx_audio.training` exported.

        Args:
            min_accuracy: A model below this is not blessed.
            max_drop: Nor is one whose accuracy is more than this below the baseline's.
            slices: Features to report accuracy by. One that the examples lack is passed over.
        """
        threshold = config_pb2.MetricThreshold(
            value_threshold=config_pb2.GenericValueThreshold(lower_bound={"value": min_accuracy}),
            change_threshold=config_pb2.GenericChangeThreshold(
                direction=config_pb2.MetricDirection.HIGHER_IS_BETTER, absolute={"value": -max_drop}
            ),
        )
        metrics = [
            config_pb2.MetricConfig(class_name="ExampleCount"),
            config_pb2.MetricConfig(class_name="MultiClassConfusionMatrixPlot"),
            config_pb2.MetricConfig(
                class_name="SparseCategoricalAccuracy",
                per_slice_thresholds=[
                    config_pb2.PerSliceMetricThreshold(
                        slicing_specs=[config_pb2.SlicingSpec()], threshold=threshold
                    )
                ],
            ),
        ]
        model = config_pb2.ModelSpec(
            signature_name="probabilities",
            preprocessing_function_names=["label_ids"],
            label_key="label_id",
        )
        return config_pb2.EvalConfig(
            model_specs=[model],
            slicing_specs=[
                config_pb2.SlicingSpec(),
                *(config_pb2.SlicingSpec(feature_keys=[s]) for s in slices),
            ],
            metrics_specs=[config_pb2.MetricsSpec(metrics=metrics)],
        )
