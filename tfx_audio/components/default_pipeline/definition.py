"""The pipeline of `tfx-audio run`."""

import os
from typing import Any

from tfx import v1 as tfx

from tfx_audio.common.version import __version__
from tfx_audio.components.default_pipeline.pusher import AtomicPusher
from tfx_audio.components.default_pipeline.resolver import PreviousBlessedModelStrategy
from tfx_audio.components.evaluator import AudioEvaluator
from tfx_audio.components.example_gen import AudioExampleGen
from tfx_audio.components.schema_gen import AudioSchemaGen
from tfx_audio.components.statistics_gen import AudioStatisticsGen
from tfx_audio.components.transform import AudioTransform
from tfx_audio.corpora.splits import RUN_EVAL_FRACTION
from tfx_audio.ingestion.options import IngestOptions

NAME = "tfx_audio"


class _TrainingExampleGen(AudioExampleGen):
    _FOR_TRAINING = True


def example_gen(source: str, options: IngestOptions) -> Any:
    # The pipeline passes the Beam arguments on, and each run has an artifact of its own.
    # The runner applies the budget.
    left_out = ("beam_args", "overwrite", "memory", "workers")
    given = {name: value for name, value in options.to_json().items() if name not in left_out}
    return _TrainingExampleGen(source, eval_fraction=RUN_EVAL_FRACTION, **given).with_id(
        "ExampleGen"
    )


def later_steps(
    examples: Any,
    out: str,
    *,
    sample_rate: int,
    epochs: int | None,
    min_accuracy: float,
) -> list[Any]:
    """Returns the components that follow ExampleGen."""
    statistics = AudioStatisticsGen(examples).with_id("StatisticsGen")
    schema = AudioSchemaGen(statistics.outputs["statistics"]).with_id("SchemaGen")
    validator = tfx.components.ExampleValidator(
        statistics.outputs["statistics"], schema.outputs["schema"]
    )
    transform = AudioTransform(
        examples,
        schema.outputs["schema"],
        preprocessing_fn="tfx_audio.preprocessing.preprocessing_fn",
        splits_config=tfx.proto.SplitsConfig(analyze=["train"], transform=["train", "eval"]),
        custom_config={"sample_rate": sample_rate},
    ).with_id("Transform")
    trainer = tfx.components.Trainer(
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        run_fn="tfx_audio.training.run_fn",
        custom_config={"epochs": epochs, "tfx_audio_version": __version__},
    )
    artifacts = tfx.types.standard_artifacts
    resolver = tfx.dsl.Resolver(
        PreviousBlessedModelStrategy,
        candidate=trainer.outputs["model"],
        model=tfx.dsl.Channel(type=artifacts.Model),
        model_blessing=tfx.dsl.Channel(type=artifacts.ModelBlessing),
    ).with_id("Resolver")
    evaluator = AudioEvaluator(
        examples,
        trainer.outputs["model"],
        resolver.outputs["model"],
        eval_config=AudioEvaluator.config(min_accuracy=min_accuracy),
    ).with_id("Evaluator")
    destination = tfx.proto.PushDestination.Filesystem(base_directory=model_folder(out))
    pusher = AtomicPusher(
        model=trainer.outputs["model"],
        model_blessing=evaluator.outputs["blessing"],
        push_destination=tfx.proto.PushDestination(filesystem=destination),
    ).with_id("Pusher")
    return [statistics, schema, validator, transform, trainer, resolver, evaluator, pusher]


def assemble(components: list[Any], out: str, options: IngestOptions) -> Any:
    return tfx.dsl.Pipeline(
        pipeline_name=NAME,
        pipeline_root=os.path.join(out, "pipeline"),
        components=components,
        enable_cache=not options.overwrite,
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            os.path.join(out, "pipeline", "metadata.sqlite")
        ),
        beam_pipeline_args=list(options.beam_args),
    )


def model_folder(out: str) -> str:
    return os.path.join(out, "model")
