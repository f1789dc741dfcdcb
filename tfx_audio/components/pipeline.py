"""The pipeline of `tfx-audio run`."""

import os
from typing import Any

from tfx import v1 as tfx

from tfx_audio.common.options import IngestOptions
from tfx_audio.common.version import __version__
from tfx_audio.components.example_gen import AudioExampleGen
from tfx_audio.components.statistics_gen import AudioStatisticsGen
from tfx_audio.components.transform import AudioTransform

NAME = "tfx_audio"
EVAL_FRACTION = 0.1


def example_gen(source: str, options: IngestOptions) -> Any:
    # The pipeline passes the Beam arguments on, and each run has an artifact of its own.
    given = options.to_json() | {"beam_args": (), "overwrite": False}
    return AudioExampleGen(source, eval_fraction=EVAL_FRACTION, **given).with_id("ExampleGen")


def later_steps(
    examples: Any, out: str, options: IngestOptions, *, sample_rate: int, epochs: int | None
) -> list[Any]:
    """Returns the components that follow ExampleGen."""
    budget: dict[str, Any] = {"memory": options.memory_limit, "workers": options.workers}
    statistics = AudioStatisticsGen(examples, **budget).with_id("StatisticsGen")
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    validator = tfx.components.ExampleValidator(statistics.outputs["statistics"], schema.outputs["schema"])
    transform = AudioTransform(
        examples,
        schema.outputs["schema"],
        preprocessing_fn="tfx_audio.preprocessing.preprocessing_fn",
        splits_config=tfx.proto.SplitsConfig(analyze=["train"], transform=["train", "eval"]),
        custom_config={"sample_rate": sample_rate},
        **budget,
    ).with_id("Transform")
    trainer = tfx.components.Trainer(
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        run_fn="tfx_audio.training.run_fn",
        custom_config={"epochs": epochs, "memory": options.memory_limit, "tfx_audio_version": __version__},
    )
    destination = tfx.proto.PushDestination.Filesystem(base_directory=model_folder(out))
    pusher = tfx.components.Pusher(
        model=trainer.outputs["model"],
        push_destination=tfx.proto.PushDestination(filesystem=destination),
    )
    return [statistics, schema, validator, transform, trainer, pusher]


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
