"""Runs the default pipeline on this machine, a step at a time, and reports on each."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

import ml_metadata as mlmd
from ml_metadata.proto import metadata_store_pb2
from tfx import v1 as tfx

from tfx_audio.common import progress
from tfx_audio.common.errors import CorpusError, Error
from tfx_audio.common.heap import PeakMemory, release_free_memory
from tfx_audio.common.model_card import latest_version
from tfx_audio.common.options import IngestOptions
from tfx_audio.components import pipeline, stock
from tfx_audio.records.layout import Dataset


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
    dataset: Dataset
    model: str


def run(
    source: str, out: str, options: IngestOptions, epochs: int | None, on_step: Callable[[Step], None]
) -> Result:
    runner = _Runner(out, options, on_step)
    # The later steps depend on what the corpus turns out to hold.
    runner.run_all([pipeline.example_gen(source, options)])
    dataset = Dataset.open(runner.steps["ExampleGen"].outputs["examples"].uri)
    first = pipeline.example_gen(source, options)
    later = pipeline.later_steps(
        first.outputs["examples"], out, options, sample_rate=_check(dataset, source), epochs=epochs
    )
    runner.run_all([first, *later])
    return Result(dataset, runner.pushed())


def _check(dataset: Dataset, source: str) -> int:
    """Says at once what would stop a later step. Returns the sample rate."""
    if "train" not in dataset.splits or "eval" not in dataset.splits:
        counts = ", ".join(f"{name}: {split['records']}" for name, split in dataset.splits.items())
        raise CorpusError(
            f"{source} needs clips to train on and clips to evaluate on, but its splits are "
            f"{counts}. Add clips, or set the shares with --splits train=8,eval=2."
        )
    if "label" not in dataset.split("train")["features"]:
        raise CorpusError(
            f"{source} has no labels. Put clips in a folder for each label, or name them with "
            "--name-pattern '{label}_{speaker}_{take}' or --columns label=COLUMN."
        )
    rates = sorted({rate for name in ("train", "eval") for rate in dataset.split(name)["sample_rates"]})
    if len(rates) != 1:
        raise CorpusError(
            f"A model takes one sample rate, but {source} has {rates or 'none'}. Choose one with "
            "--sample-rate, or give each written row a sample_rate."
        )
    return int(rates[0])


class _Runner:
    def __init__(self, out: str, options: IngestOptions, on_step: Callable[[Step], None]) -> None:
        self._out, self._options, self._on_step = out, options, on_step
        self._run_id = stock.new_run_id()
        self.steps: dict[str, Step] = {}

    def run_all(self, components: list[Any]) -> None:
        """Runs the components that this run has not run yet."""
        assembled = pipeline.assemble(components, self._out, self._options)
        self._connection = assembled.metadata_connection_config
        for name, compiled in stock.single_steps(assembled, self._run_id):
            if name not in self.steps:
                self._run_step(name, compiled)
                # The cache vouches for the Pusher's artifact, not for the folder it pushed to.
                if name == "Pusher" and self.pushed() != latest_version(pipeline.model_folder(self._out)):
                    stock.disable_cache(compiled)
                    self._run_step(name, compiled)
                self._on_step(self.steps[name])

    def pushed(self) -> str:
        properties = self.steps["Pusher"].outputs["pushed_model"].custom_properties
        return str(properties["pushed_destination"].string_value)

    def _run_step(self, name: str, compiled: Any) -> None:
        progress.report(name, 0)
        start = time.monotonic()
        with PeakMemory() as memory, _plain_failure(name):
            tfx.orchestration.LocalDagRunner().run_with_ir(compiled)
        release_free_memory()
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
        # Beam wraps a worker's error in its traceback, which ends in the cause.
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        has_traceback = any(line.startswith("Traceback") for line in lines)
        cause = (lines[-1] if has_traceback else " ".join(lines)[:500]) or type(error).__name__
        raise Error(f"{name} failed: {cause.partition(' [while running')[0]}") from error
