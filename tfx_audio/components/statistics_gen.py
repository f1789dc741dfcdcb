"""StatisticsGen, in bounded memory."""

import functools
from typing import Any

import tensorflow_data_validation as tfdv
from tfx import v1 as tfx

from tfx_audio.common import checks
from tfx_audio.components.plumbing import bounded, private_api, reading, statistics
from tfx_audio.components.plumbing.private_api import (
    artifact_utils,
    executor_spec,
    statistics_gen_executor,
)
from tfx_audio.records.split_reader import shards_in


class Executor(bounded.BoundedExecutor, statistics_gen_executor.Executor):
    """The stock executor, on batches without their bulky values."""

    def run_bounded(
        self,
        input_dict: dict[str, Any],
        output_dict: dict[str, Any],
        exec_properties: dict[str, Any],
    ) -> None:
        filters = {}

        def reader(split: str) -> private_api.ExampleTFXIO:
            shards = shards_in(
                self.storage, artifact_utils.get_split_uri(input_dict["examples"], split)
            )
            bulky_filter = filters[split] = statistics.BulkyFeatureFilter.for_shards(shards)
            read = functools.partial(
                bulky_filter.read, schema=None, budget=reading.Budget(self.memory)
            )
            return private_api.ExampleTFXIO(lambda _: reading.ReadShards(shards, read), None)

        given = exec_properties.get("stats_options_json")
        options = tfdv.StatsOptions.from_json(given) if given else tfdv.StatsOptions()
        properties = exec_properties | {"stats_options_json": statistics.bound(options).to_json()}
        private_api.run_statistics_gen(self, reader, input_dict, output_dict, properties)
        for split, bulky_filter in filters.items():
            bulky_filter.restore(
                self.storage, artifact_utils.get_split_uri(output_dict["statistics"], split)
            )


class AudioStatisticsGen(tfx.components.StatisticsGen):
    """A StatisticsGen whose memory does not grow with the examples.

    Audio and arrays are described by their size alone, and stay declared in the schema.

    Args:
        examples, schema, stats_options, exclude_splits: As for the stock component.
        memory: The budget for each worker's buffers, on top of its imports.
        workers: How many shards a local runner reads at once; by default one for each core.

    Examples:
        >>> examples = components.AudioExampleGen("recordings").outputs["examples"]
        >>> statistics = components.AudioStatisticsGen(examples).outputs["statistics"]
    """

    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(
        self,
        examples: Any,
        schema: Any = None,
        stats_options: Any = None,
        exclude_splits: list[str] | None = None,
        *,
        memory: int | str = checks.DEFAULT_MEMORY,
        workers: int | None = None,
    ) -> None:
        super().__init__(examples, schema, stats_options, exclude_splits)
        bounded.add_budget(self, memory, workers)
