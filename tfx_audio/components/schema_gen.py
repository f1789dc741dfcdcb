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

# Each function turns the observed minimum and maximum into the range allowed for a new span.
_RANGES: dict[str, Callable[[float, float], tuple[float, float]]] = {
    "sample_rate": lambda least, most: (least, most),
    "source_sample_rate": lambda least, most: (least, most),
    "num_samples": lambda least, most: (least // 2, most * 2),
    "silent_fraction": lambda _, most: (0.0, most + min(0.2, (1 - most) / 2)),
    "clipped_fraction": lambda _, most: (0.0, min(1.0, 2 * most + 0.001)),
}
_CLASSES = ("label", "labels", "event_labels")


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
        described = _by_feature(input_dict["statistics"], excluded)
        for feature in schema.feature:
            found = [
                f.num_stats for f in described.get(feature.name, []) if f.HasField("num_stats")
            ]
            if found and feature.name in _RANGES:
                least, most = _RANGES[feature.name](
                    min(f.min for f in found), max(f.max for f in found)
                )
                if feature.type == schema_pb2.INT:
                    feature.int_domain.min, feature.int_domain.max = int(least), int(most)
                else:
                    feature.float_domain.min, feature.float_domain.max = least, most
            elif feature.name in _CLASSES and feature.type == schema_pb2.BYTES:
                _list_classes(feature, described.get(feature.name, []))
        io_utils.write_pbtxt_file(path, schema)


def _list_classes(feature: Any, described: list[Any]) -> None:
    """The stock schema reads labels such as "7" as numbers, and then accepts any number."""
    ranked = [found.string_stats.rank_histogram.buckets for found in described]
    is_whole = all(f.string_stats.unique <= len(r) for f, r in zip(described, ranked, strict=True))
    if feature.WhichOneof("domain_info") in ("int_domain", "float_domain") and is_whole:
        feature.string_domain.value[:] = sorted({item.label for each in ranked for item in each})


def _by_feature(statistics: list[Any], excluded: list[str]) -> dict[str, list[Any]]:
    """Returns each feature's statistics in each split."""
    seen: dict[str, list[Any]] = {}
    for split in set(artifact_utils.decode_split_names(statistics[0].split_names)) - set(excluded):
        (dataset,) = read_statistics(artifact_utils.get_split_uri(statistics, split)).datasets[:1]
        for feature in dataset.features:
            seen.setdefault(".".join(feature.path.step), []).append(feature)
    return seen


class AudioSchemaGen(tfx.components.SchemaGen):
    """A SchemaGen that also bounds sample rates, duration, silence and clipping.

    The stock one infers no range for a number, so ExampleValidator would pass any audio.

    It takes the stock component's arguments, and has its outputs.

    Examples:
        >>> examples = components.AudioExampleGen("recordings").outputs["examples"]
        >>> statistics = components.AudioStatisticsGen(examples).outputs["statistics"]
        >>> schema = components.AudioSchemaGen(statistics).outputs["schema"]
    """

    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)
