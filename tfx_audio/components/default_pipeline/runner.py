"""Runs the default pipeline on this machine, a step at a time, and reports on each."""

import contextlib
import dataclasses
import filecmp
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

import ml_metadata as mlmd
from ml_metadata.proto import metadata_store_pb2
from tensorflow_metadata.proto.v0 import anomalies_pb2
from tfx import v1 as tfx

from tfx_audio.common import budget, progress
from tfx_audio.common.checks import counted
from tfx_audio.common.errors import CorpusError, Error, without_beam_step
from tfx_audio.components.default_pipeline import definition, pusher
from tfx_audio.components.default_pipeline.evaluation import Blessing, KeptScores
from tfx_audio.components.plumbing import private_api
from tfx_audio.components.plumbing.heap import PeakMemory, tidied
from tfx_audio.components.plumbing.private_api import path_utils
from tfx_audio.components.plumbing.training_input import check_trainable
from tfx_audio.corpora.split_names import EVAL, TEST, TRAIN, tests_among
from tfx_audio.inference.loaded import latest_version
from tfx_audio.inference.scores import Scores, has_answers
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.records.audio_encodings import WAVEFORM_DTYPES, WRITE_WAVEFORMS
from tfx_audio.records.decoder import AUDIO
from tfx_audio.records.layout import REJECTS, Dataset, split_folder
from tfx_audio.tasks import Task, named
from tfx_audio.training.history import History
from tfx_audio.training.splits import CUT_TRANSCRIPTS, MOST_LEFT_OUT


@dataclasses.dataclass(frozen=True)
class Step:
    """A finished component. `outputs` holds its artifacts by key."""

    name: str
    seconds: float
    peak_bytes: int
    cached: bool
    outputs: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Result:
    """If the model was not blessed, there is no pushed `model`, and `test` is not scored."""

    dataset: Dataset
    anomalies: list[str]
    history: History | None
    blessing: Blessing
    evaluation: Scores
    test: Scores | None
    model: str | None


def run(
    source: str,
    out: str,
    options: IngestOptions,
    asked: definition.Training,
    *,
    on_step: Callable[[Step], None],
    say: Callable[[str], None],
) -> Result:
    pusher.remove_partial_models(definition.model_folder(out))
    runner = _Runner(out, options, on_step)
    # The later steps depend on what the corpus turns out to hold.
    runner.run_all([definition.example_gen(source, options, asked.task)])
    dataset = Dataset.open(runner.steps["ExampleGen"].outputs["examples"].uri)
    rate = _check(dataset, source, options, asked)
    task = asked.task or _chosen_task(dataset, say)
    for split in (TRAIN, EVAL):
        if not has_answers(dataset, split, task):
            raise CorpusError(f"No clip in {split} has any {task.target}. {task.advice}")
    _check_few_are_too_long(dataset, rate)
    first = definition.example_gen(source, options, asked.task)
    runner.run_all(
        [first, *definition.later_steps(first.outputs["examples"], out, task, rate, asked)]
    )
    uris = {
        key: output.uri for step in runner.steps.values() for key, output in step.outputs.items()
    }
    model = runner.steps["Trainer"].outputs["model"]
    blessing = Blessing.read(uris["evaluation"], task)
    folder = os.path.join(out, "pipeline", "scores", str(model.id))
    kept, tests = KeptScores(model.uri, task, dataset, folder, options), tests_among(dataset.splits)
    if unanswered := [name for name in tests if not has_answers(dataset, name, task)]:
        say(f"The split {unanswered[0]} has no {task.target}, so it is not scored.")
    tests = [name for name in tests if name not in unanswered]
    return Result(
        dataset=dataset,
        anomalies=list(_anomalies(uris["anomalies"], dataset)),
        history=History.read(uris["model_run"]),
        blessing=blessing,
        evaluation=kept.on([EVAL], EVAL),
        test=kept.on(tests, TEST) if tests and blessing.blessed else None,
        model=runner.pushed(),
    )


def _check_few_are_too_long(dataset: Dataset, rate: int) -> None:
    """A transcribed clip that ingest rejected is at least as long as a record can be."""
    count = dataset.description.rejected_by_cause.get("too-long", 0)
    made = dataset.description.options
    longest = made.get("segment_seconds") or made.get("max_record_bytes", 0) / 4 / rate
    kept = sum(split.seconds for split in dataset.splits.values())
    if count * longest > MOST_LEFT_OUT * (count * longest + kept):
        raise CorpusError(
            f"{counted(count, 'transcribed clip')} would be left out as too long, which is over a "
            f"twentieth of the audio. {dataset.path(REJECTS)} lists them. {CUT_TRANSCRIPTS}"
        )


def _chosen_task(dataset: Dataset, say: Callable[[str], None]) -> Task:
    train = dataset.split(TRAIN)
    found = named.fitting(train.features)
    # A single label, such as the name of the one folder, is not what is to be learnt.
    if train.labels is not None and len(train.labels - {""}) < 2:
        found.sort(key=lambda task: task.target == "label")
    others = "".join(f"; --task {task.name} would learn {task.target}" for task in found[1:])
    say(f"The task is {found[0].name}, since the records have {found[0].target}{others}.")
    return found[0]


def _anomalies(folder: str, dataset: Dataset) -> Iterator[str]:
    for split in dataset.splits:
        with open(f"{split_folder(folder, split)}/SchemaDiff.pb", "rb") as file:
            found = anomalies_pb2.Anomalies.FromString(file.read()).anomaly_info
        yield from (f"{split}, {name}: {found[name].description.strip()}" for name in sorted(found))


def _check(
    dataset: Dataset, source: str, options: IngestOptions, asked: definition.Training
) -> int:
    """Says at once what would stop a later step. Returns the sample rate."""
    counts = {name: split.records for name, split in dataset.splits.items()}
    check_trainable(
        source, counts, dataset.split("train").features if "train" in counts else {}, asked.task
    )
    audio = dataset.split("train").features.get(AUDIO)
    if audio and audio.dtype not in WAVEFORM_DTYPES:
        raise CorpusError(f"The audio of {source} is {audio.dtype}. {WRITE_WAVEFORMS}")
    rates = sorted(
        {rate for name in ("train", "eval") for rate in dataset.split(name).sample_rates}
    )
    rates = rates or [options.rate or 16_000]
    if len(rates) > 1:
        raise CorpusError(
            f"A model takes one sample rate, but {source} has {rates}. Choose one with "
            "--sample-rate."
        )
    return int(rates[0])


class _Runner:
    def __init__(self, out: str, options: IngestOptions, on_step: Callable[[Step], None]) -> None:
        self._out, self._options, self._on_step = out, options, on_step
        self._run_id = private_api.new_run_id()
        self.steps: dict[str, Step] = {}

    def run_all(self, components: list[Any]) -> None:
        """Runs the components that this run has not run yet."""
        assembled = definition.assemble(components, self._out, self._options)
        self._connection = assembled.metadata_connection_config
        for name, compiled in private_api.single_steps(assembled, self._run_id):
            if name not in self.steps:
                # TFX caches the Pusher's artifact, but does not check the folder that it pushed to.
                if name == "Pusher" and not self._is_being_served():
                    private_api.disable_cache(compiled)
                self._run_step(name, compiled)
                self._on_step(self.steps[name])

    def pushed(self) -> str | None:
        properties = self.steps["Pusher"].outputs["pushed_model"].custom_properties
        return properties["pushed_destination"].string_value or None

    def _is_being_served(self) -> bool:
        latest = latest_version(self._options.storage, definition.model_folder(self._out))
        trained = path_utils.serving_model_path(self.steps["Trainer"].outputs["model"].uri)
        return bool(latest and filecmp.cmpfiles(latest, trained, ["fingerprint.pb"], False)[0])

    def _run_step(self, name: str, compiled: Any) -> None:
        progress.report(name, 0)
        start = time.monotonic()
        given = budget.applied(self._options.memory_limit, self._options.workers)
        with given, tidied(), PeakMemory() as memory, _plain_failure(name):
            tfx.orchestration.LocalDagRunner().run_with_ir(compiled)
        store = mlmd.MetadataStore(self._connection)
        newest = mlmd.ListOptions(limit=1, order_by=mlmd.OrderByField.ID, is_asc=False)
        execution = store.get_executions(list_options=newest)[0]
        outputs = {
            event.path.steps[0].key: store.get_artifacts_by_id([event.artifact_id])[0]
            for event in store.get_events_by_execution_ids([execution.id])
            if event.type in (event.OUTPUT, event.INTERNAL_OUTPUT)
        }
        cached = execution.last_known_state == metadata_store_pb2.Execution.CACHED
        self.steps[name] = Step(name, time.monotonic() - start, memory.peak, cached, outputs)


@contextlib.contextmanager
def _plain_failure(name: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:
        logging.getLogger("tfx_audio").exception("%s failed", name)
        raise Error(f"{name} failed: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    """Extracts the cause from the tracebacks that Beam and TensorFlow put in their messages."""
    text = str(error).strip() or type(error).__name__
    found = re.findall(r"assertion failed: \[(.*?)\]", text) or re.findall(
        r"(?m)^[\w.]+Error: (.*)", text
    )
    line = found[-1] if found else text.splitlines()[0]
    return without_beam_step(line)[:500]
