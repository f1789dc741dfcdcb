"""Trains again whenever a span of recordings arrives, as CORPUS/span-N/label/clip.wav.

python pipelines/continuous_training.py CORPUS UNLABELLED OUT [--epochs N]

Each run ingests the newest span alone, and compares it with the first. It trains on the last three,
from the last blessed model's weights. If the result is blessed, it is pushed and scores UNLABELLED.
"""

import argparse
from pathlib import Path
from typing import Any

from tfx import v1 as tfx
from tfx.components.distribution_validator.component import DistributionValidator

from tfx_audio import components as audio

SPANS, FIRST_SPAN = 3, 1
# How far each feature's distribution may move before it is reported.
DRIFT = {
    "label": {"infinity_norm": {"threshold": 0.2}},
    "rms": {"jensen_shannon_divergence": {"threshold": 0.5}},
}
artifacts, strategies = tfx.types.standard_artifacts, tfx.dsl.experimental


def of_spans(name: str, example_gen: Any, **spans: dict[str, int]) -> Any:
    """Chooses among the examples of every run. `example_gen.outputs` has only this run's."""
    stored = tfx.dsl.Channel(type=artifacts.Examples, producer_component_id=example_gen.id)
    config = {"range_config": tfx.proto.RangeConfig(**spans)}
    resolver = tfx.dsl.Resolver(strategies.SpanRangeStrategy, config, found=stored).with_id(name)
    resolver.add_upstream_node(example_gen)
    return resolver


def create_pipeline(
    corpus: str, unlabelled: str, out: str, epochs: int | None = None
) -> tfx.dsl.Pipeline:
    spans = tfx.proto.Input(splits=[{"name": "all", "pattern": "span-{SPAN}/*"}])
    newest = audio.AudioExampleGen(corpus, spans, eval_fraction=0.2).with_id("Newest")
    statistics_gen = audio.AudioStatisticsGen(newest.outputs["examples"])
    statistics = statistics_gen.outputs["statistics"]

    first_span = {"start_span_number": FIRST_SPAN, "end_span_number": FIRST_SPAN}
    first = of_spans("First", newest, static_range=first_span)
    baseline_gen = audio.AudioStatisticsGen(first.outputs["found"]).with_id("FirstStatistics")
    baseline = baseline_gen.outputs["statistics"]
    schema_gen = audio.AudioSchemaGen(baseline)
    schema = schema_gen.outputs["schema"]
    validator = tfx.components.ExampleValidator(statistics, schema)
    limits = [{"path": {"step": [name]}, "distribution_comparator": DRIFT[name]} for name in DRIFT]
    config = tfx.proto.DistributionValidatorConfig(default_slice_config={"feature": limits})
    drift = DistributionValidator(statistics, baseline, config, [("train", "train")])

    recent = of_spans("Recent", newest, rolling_range={"num_spans": SPANS})
    examples = recent.outputs["found"]
    cache = tfx.dsl.Resolver(
        strategies.LatestArtifactStrategy, found=tfx.dsl.Channel(type=artifacts.TransformCache)
    ).with_id("LastCache")
    transform = audio.AudioTransform(
        examples,
        schema,
        preprocessing_fn="tfx_audio.preprocessing.preprocessing_fn",
        analyzer_cache=cache.outputs["found"],
        materialize=False,
        disable_statistics=True,
    )

    blessed = tfx.dsl.Resolver(
        strategies.LatestBlessedModelStrategy,
        model=tfx.dsl.Channel(type=artifacts.Model),
        model_blessing=tfx.dsl.Channel(type=artifacts.ModelBlessing),
    ).with_id("LastBlessed")
    trainer = tfx.components.Trainer(
        examples=examples,
        transform_graph=transform.outputs["transform_graph"],
        base_model=blessed.outputs["model"],
        run_fn="tfx_audio.training.run_fn",
        custom_config={"epochs": epochs},
    )
    model = trainer.outputs["model"]
    evaluator = audio.AudioEvaluator(examples, model, blessed.outputs["model"])
    blessing = evaluator.outputs["blessing"]
    destination = tfx.proto.PushDestination(filesystem={"base_directory": f"{out}/model"})
    pusher = tfx.components.Pusher(model, blessing, push_destination=destination)

    waiting = audio.AudioExampleGen(unlabelled, splits={"all": 1}).with_id("Unlabelled")
    scoring = audio.AudioBulkInferrer(waiting.outputs["examples"], model, blessing)
    return tfx.dsl.Pipeline(
        pipeline_name="continuous-training",
        pipeline_root=f"{out}/pipeline",
        components=[
            *(newest, statistics_gen, first, baseline_gen, schema_gen, validator, drift),
            *(recent, cache, transform, blessed, trainer, evaluator, pusher, waiting, scoring),
        ],
        enable_cache=True,
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            f"{out}/metadata.sqlite"
        ),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("corpus", "unlabelled", "out"):
        parser.add_argument(name, type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--epochs", type=int)
    tfx.orchestration.LocalDagRunner().run(create_pipeline(**vars(parser.parse_args())))
