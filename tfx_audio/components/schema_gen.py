"""SchemaGen that knows audio."""

import json
from collections.abc import Callable
from typing import Any

from tensorflow_metadata.proto.v0 import schema_pb2
from tfx import v1 as tfx

from tfx_audio.components.plumbing.private_api import (
    artifact_utils,
    executor_spec,
    io_utils,
    schema_gen_executor,
)
from tfx_audio.components.plumbing.statistics import read_statistics

# From the least and the most that were seen, the range that a new span may have.
_RANGES: dict[str, Callable[[float, float], tuple[float, float]]] = {
    "sample_rate": lambda least, most: (least, most),
    "source_sample_rate": lambda least, most: (least, most),
    "num_samples": lambda least, most: (least // 2, most * 2),
    "silent_fraction": lambda _, most: (0.0, most + min(0.2, (1 - most) / 2)),
    "clipped_fraction": lambda _, most: (0.0, min(1.0, 2 * most + 0.001)),
}


class Executor(schema_gen_executor.Executor):
    def Do(  # noqa: N802
        self,
        input_dict: dict[str, Any],
        output_dict: dict[str, Any],
        exec_properties: dict[str, Any],
    ) -> None:
        super().Do(input_dict, output_dict, exec_properties)
        path = io_utils.get_only_uri_in_dir(artifact_utils.get_single_uri(output_dict["schema"]))
        schema = io_utils.SchemaReader().read(path)
        excluded = json.loads(exec_properties.get("exclude_splits") or "null") or []
        seen = _extremes(input_dict["statistics"], excluded)
        for feature in schema.feature:
            if feature.name in seen:
                least, most = _RANGES[feature.name](
                    min(seen[feature.name]), max(seen[feature.name])
                )
                if feature.type == schema_pb2.INT:
                    feature.int_domain.min, feature.int_domain.max = int(least), int(most)
                else:
                    feature.float_domain.min, feature.float_domain.max = least, most
        io_utils.write_pbtxt_file(path, schema)


def _extremes(statistics: list[Any], excluded: list[str]) -> dict[str, list[float]]:
    seen: dict[str, list[float]] = {}
    for split in set(artifact_utils.decode_split_names(statistics[0].split_names)) - set(excluded):
        for feature in (
            read_statistics(artifact_utils.get_split_uri(statistics, split)).datasets[0].features
        ):
            name = ".".join(feature.path.step)
            if name in _RANGES and feature.HasField("num_stats"):
                seen.setdefault(name, []).extend([feature.num_stats.min, feature.num_stats.max])
    return seen


class AudioSchemaGen(tfx.components.SchemaGen):
    """A SchemaGen that also bounds sample rates, duration, silence and clipping.

    The stock one infers no range for a number, so ExampleValidator would pass any audio.
    """

    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)
