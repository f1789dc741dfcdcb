"""The pipeline of `tfx-audio run`."""

import dataclasses
import hashlib
import os
from pathlib import Path
from typing import Any

from tfx import v1 as tfx

from tfx_audio.common.version import __version__
from tfx_audio.components.default_pipeline.pusher import AtomicPusher
from tfx_audio.components.evaluator import AudioEvaluator
from tfx_audio.components.example_gen import AudioExampleGen
from tfx_audio.components.plumbing import private_api
from tfx_audio.components.resolver import PreviousBlessedModelStrategy
from tfx_audio.components.schema_gen import AudioSchemaGen
from tfx_audio.components.statistics_gen import AudioStatisticsGen
from tfx_audio.components.transform import AudioTransform
from tfx_audio.features.whisper_checkpoint import Checkpoint
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.tasks import Classify, Task

NAME = "tfx_audio"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Training:
    """What `run` is asked for, beyond ingest's options. The last two are module files."""

    task: Task | None
    encoder: Checkpoint | None
    epochs: int | None
    min_accuracy: float | None
    preprocessing: str | None
    trainer: str | None


class _TrainingExampleGen(AudioExampleGen):
    def __init__(self, source: str, task: Task | None, **options: Any) -> None:
        self._task = (task.file or task.name) if task else ""
        super().__init__(source, **options)


def example_gen(source: str, options: IngestOptions, task: Task | None = None) -> Any:
    # The pipeline passes the Beam arguments on, and each run has an artifact of its own.
    # The runner applies the budget.
    left_out = ("beam_args", "overwrite", "memory", "workers")
    given = {name: value for name, value in options.to_json().items() if name not in left_out}
    return _TrainingExampleGen(source, task, **given).with_id("ExampleGen")


def later_steps(
    examples: Any, out: str, task: Task, sample_rate: int, asked: Training
) -> list[Any]:
    """Returns the components that follow ExampleGen."""
    statistics = AudioStatisticsGen(examples).with_id("StatisticsGen")
    schema = AudioSchemaGen(statistics.outputs["statistics"]).with_id("SchemaGen")
    validator = tfx.components.ExampleValidator(
        statistics.outputs["statistics"], schema.outputs["schema"]
    )
    transform = _transform(examples, schema.outputs["schema"], task, sample_rate, asked)
    trainer = tfx.components.Trainer(
        # An encoder's features are stored. Others are made while training, of augmented audio.
        examples=transform.outputs["transformed_examples"] if asked.encoder else examples,
        transform_graph=transform.outputs["transform_graph"],
        module_file=asked.trainer,
        run_fn=None if asked.trainer else "tfx_audio.training.run_fn",
        custom_config={"epochs": asked.epochs, "task": task.file or task.name},
    )
    private_api.add_parameters(trainer, tfx_audio_version=__version__, task_stamp=_stamp(task))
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
        eval_config=AudioEvaluator.config(min_accuracy=asked.min_accuracy),
    ).with_id("Evaluator")
    destination = tfx.proto.PushDestination.Filesystem(base_directory=model_folder(out))
    pusher = AtomicPusher(
        model=trainer.outputs["model"],
        model_blessing=evaluator.outputs["blessing"],
        push_destination=tfx.proto.PushDestination(filesystem=destination),
    ).with_id("Pusher")
    return [statistics, schema, validator, transform, trainer, resolver, evaluator, pusher]


def _transform(examples: Any, schema: Any, task: Task, sample_rate: int, asked: Training) -> Any:
    config: dict[str, Any] = {"sample_rate": sample_rate}
    # A module written for the first release knows only `label`, and takes no `target`.
    config |= {} if task.target == Classify.target else {"target": task.target}
    config |= {"encoder": asked.encoder.folder, **task.encoder_options} if asked.encoder else {}
    transform = AudioTransform(
        examples,
        schema,
        module_file=asked.preprocessing,
        preprocessing_fn=None
        if asked.preprocessing
        else "tfx_audio.preprocessing.preprocessing_fn",
        splits_config=tfx.proto.SplitsConfig(analyze=["train"], transform=["train", "eval"]),
        materialize=bool(asked.encoder),
        custom_config=config,
        disable_statistics=True,
    ).with_id("Transform")
    if asked.encoder:
        private_api.add_parameters(transform, encoder_stamp=asked.encoder.stamp)
    return transform


def _stamp(task: Task) -> str:
    """Changes when a task of the user's own does."""
    return hashlib.sha256(Path(task.file).read_bytes()).hexdigest() if task.file else task.name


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
