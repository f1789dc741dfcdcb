"""Evaluator, in bounded memory."""

import functools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from google.protobuf import json_format
from tensorflow_model_analysis.proto import config_pb2
from tfx import v1 as tfx

from tfx_audio.common import checks
from tfx_audio.components.plumbing import bounded, private_api, reading, task_metric
from tfx_audio.components.plumbing.private_api import evaluator_executor, executor_spec, path_utils
from tfx_audio.components.plumbing.statistics import BulkyFeatureFilter
from tfx_audio.records.shard_file import ShardFile
from tfx_audio.records.split_reader import shards_in
from tfx_audio.storage import files
from tfx_audio.tasks.model_card import ModelCard

_USUAL_SLICES = ("label", "speaker")
_logger = logging.getLogger("tfx_audio")
# Bytes of samples, features and activations in a model, for each byte of a record.
_GROWTH = 16


class Executor(bounded.BoundedExecutor, evaluator_executor.Executor):
    """The stock executor, on bounded batches that hold the audio once."""

    def run_bounded(
        self,
        input_dict: dict[str, Any],
        output_dict: dict[str, Any],
        exec_properties: dict[str, Any],
    ) -> None:
        budget, config = reading.Budget(self.memory, _GROWTH), config_pb2.EvalConfig()
        if given := exec_properties.get("eval_config"):
            json_format.Parse(given, config)
            if cards := self._cards(input_dict):
                task_metric.bind(config, cards)
            exec_properties = exec_properties | {"eval_config": json_format.MessageToJson(config)}

        def reader(pattern: str, schema: Any, raw_column: str) -> private_api.ExampleTFXIO:
            shards = shards_in(self.storage, pattern)
            _name_unknown_slices(config, shards)
            # With a schema, TFMA makes a tensor of every feature that it lists.
            bulky = BulkyFeatureFilter.for_shards(shards).opaque if schema is None else frozenset()
            read = functools.partial(
                _read, schema=schema, budget=budget, bulky=bulky, raw_column=raw_column
            )
            return private_api.ExampleTFXIO(
                lambda _: reading.ReadShards(shards, read), schema, raw_column
            )

        private_api.run_evaluator(self, reader, input_dict, output_dict, exec_properties)

    def _cards(self, input_dict: dict[str, Any]) -> dict[str, ModelCard]:
        """Returns the models' cards, or none if one of them is not ours."""
        cards = {}
        for name, key in (
            (task_metric.CANDIDATE, "model"),
            (task_metric.BASELINE, "baseline_model"),
        ):
            for model in input_dict.get(key) or ():
                folder = files.absolute(path_utils.serving_model_path(model.uri))
                if (card := ModelCard.read(self.storage, folder)) is None:
                    return {}
                cards[name] = card
        return cards


def _name_unknown_slices(config: Any, shards: list[ShardFile]) -> None:
    sliced = {key for s in config.slicing_specs for key in (*s.feature_keys, *s.feature_values)}
    if sample := list(reading.sample(shards, 1)):
        held = reading.decoder(None).DecodeBatch(sample).schema.names
        for name in sorted(sliced - {*held, *_USUAL_SLICES}):
            _logger.warning(
                "The examples have no feature %r to slice by. They have %s.",
                name,
                ", ".join(feature for feature in held if "__" not in feature),
            )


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

    Examples:
        >>> examples = components.AudioExampleGen("recordings").outputs["examples"]
        >>> model = tfx.dsl.Channel(type=tfx.types.standard_artifacts.Model)  # A Trainer's output.
        >>> config = components.AudioEvaluator.config(min_accuracy=0.9, slices=["speaker"])
        >>> evaluator = components.AudioEvaluator(examples, model, eval_config=config)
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
        min_accuracy: float | None = None,
        max_drop: float = 0.01,
        slices: Sequence[str] = _USUAL_SLICES,
    ) -> Any:
        """Returns an EvalConfig for a model that `tfx_audio.training` exported, for any task.

        A model is judged by its task's metric. For transcripts, that is 1 minus word error rate.

        Args:
            min_accuracy: A model below this is not blessed. By default it must beat one that
                ignores the audio, such as one that always gives the commonest label.
            max_drop: Nor is one that is more than this below the baseline.
            slices: Features to report the metric by. One that the examples lack gets a warning.
        """
        return task_metric.general_config(min_accuracy, max_drop, slices)
