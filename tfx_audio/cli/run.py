"""`tfx-audio run`."""

import contextlib
import ctypes
import dataclasses
import gc
import importlib.util
import json
import os
import platform
import re
from collections.abc import Iterator
from typing import Any

import click

from tfx_audio.cli import terminal
from tfx_audio.common import progress
from tfx_audio.common.checks import MIB, counted, printable
from tfx_audio.common.errors import (
    DatasetError,
    Error,
    MissingExtraError,
    OptionError,
    install_hint,
)
from tfx_audio.corpora.selection import Selection
from tfx_audio.ingestion import ingest
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.ingestion.splitting.policy import RUN
from tfx_audio.inspection import report, survey
from tfx_audio.inspection.source import Source
from tfx_audio.records import layout
from tfx_audio.records.summary import Summary
from tfx_audio.storage import files
from tfx_audio.storage.locks import locked
from tfx_audio.storage.outputs import Outputs

LOG, REPORT = "run.log", "report.html"
_M_ARENA_MAX = -8


def require_tfx() -> None:
    if importlib.util.find_spec("tfx") is None:
        raise MissingExtraError(
            f"This command needs TFX, which is not installed. {install_hint('tfx')}"
        )


def run(
    source: str,
    out: str,
    options: IngestOptions,
    *,
    stated: frozenset[str] = frozenset(),
    task: str | None = None,
    encoder: str | None = None,
    epochs: int | None = None,
    min_accuracy: float | None = None,
    preprocessing: str | None = None,
    trainer: str | None = None,
    as_json: bool = False,
    verbose: bool = False,
) -> bool:
    """Runs the pipeline and prints its result. Returns whether the model was blessed.

    `stated` names the options that the user gave.
    """
    source, out = files.absolute(source), files.absolute(out)
    is_dataset = layout.is_dataset(options.storage, source)
    if not options.dry_run:
        require_tfx()
        Selection.of(options.storage, source).check_exists()
        _check_out(out, options)
    elif is_dataset:
        raise OptionError(f"{source} is a dataset, not a corpus. `inspect` describes it.")
    _check_modules(preprocessing, trainer)
    _tune_process()
    with terminal.session(verbose=verbose):
        chosen, checkpoint = _resolved(task, None if options.dry_run else encoder)
        if chosen and not is_dataset:
            implied = {n: value for n, value in chosen.ingest_options.items() if n not in stated}
            options = dataclasses.replace(options, **implied)
        if encoder:
            _check_encoder_rate(options)
        if is_dataset and not encoder and "sample_rate" not in stated:
            options = dataclasses.replace(options, sample_rate="native")
        if options.dry_run:
            selection = Selection.of(options.storage, source)
            read = ingest.run([selection], out, options, RUN)
    if options.dry_run:
        click.echo(json.dumps(read.to_dict()) if as_json else read)
        return True
    log = os.path.join(out, LOG)
    steps: list[dict[str, Any]] = []
    with locked(options.storage, out), terminal.session(verbose=verbose, log=log) as screen:
        progress.report("Loading TFX", 0)
        with _gc_frozen():
            from tfx_audio.components.default_pipeline import definition, runner
            from tfx_audio.inspection import score_page

        asked = definition.Training(
            task=chosen,
            encoder=checkpoint,
            epochs=epochs,
            min_accuracy=min_accuracy,
            preprocessing=preprocessing,
            trainer=trainer,
        )

        def on_step(step: runner.Step) -> None:
            mebibytes = round(step.peak_bytes / MIB)
            steps.append(
                {
                    "name": step.name,
                    "seconds": round(step.seconds, 1),
                    "peak_mib": mebibytes,
                    "cached": step.cached,
                }
            )
            figures = "cached" if step.cached else f"{step.seconds:6.1f} s {mebibytes:6,} MiB"
            screen.say(f"{step.name:17}{figures:>19}")

        try:
            result = runner.run(source, out, options, asked, on_step=on_step, say=screen.say)
        except Error as error:
            if type(error) is Error and not verbose:
                raise Error(f"{str(error).rstrip('.')}. {log} has the details.") from error
            raise
        with survey.Survey(Source(result.dataset.root)) as surveyed:
            about_model = score_page.about_run(result, steps)
            # OUT was checked above, and this file in it is the command's own.
            with Outputs([], overwrite=True).create(os.path.join(out, REPORT)) as file:
                file.write(report.page(surveyed, surveyed.to_json(), about_model))
    summary = Summary.of(result.dataset)
    if as_json:
        found = _to_json(result) | {"steps": steps, "report": os.path.join(out, REPORT)}
        click.echo(json.dumps(summary.to_dict() | found))
    else:
        lines = [*_outcome(result, min_accuracy), f"The report is {os.path.join(out, REPORT)}"]
        click.echo("\n".join([str(summary), *map(printable, lines)]))
    return result.blessing.blessed


def _tune_process() -> None:
    """Must come before TensorFlow is imported and threads start."""
    # So that no thread keeps freed blocks of its own.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
    # TensorFlow chooses oneDNN only on the newest processors, but it trains faster on others too.
    if platform.machine() == "x86_64":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


@contextlib.contextmanager
def _gc_frozen() -> Iterator[None]:
    """Stops the garbage collector from scanning the million objects that TFX's import makes."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _resolved(task: str | None, encoder: str | None) -> tuple[Any, Any]:
    """Returns the task and the checkpoint, so that a wrong one is refused before any work."""
    if not (task or encoder):
        return None, None
    progress.report("Loading TensorFlow", 0)
    with _gc_frozen():
        from tfx_audio.features.whisper_checkpoint import Checkpoint
        from tfx_audio.tasks import named

    chosen = task and named.resolve(task)
    progress.report("Fetching the encoder", 0)
    return chosen, encoder and Checkpoint.open(encoder)


def _check_encoder_rate(options: IngestOptions) -> None:
    from tfx_audio.features.whisper_checkpoint import SAMPLE_RATE

    if options.rate != SAMPLE_RATE:
        raise OptionError(f"Whisper takes audio at {SAMPLE_RATE} Hz. Leave out --sample-rate.")


def _check_modules(*modules: str | None) -> None:
    for module in filter(None, modules):
        if not re.fullmatch(r"[^\W\d]\w*\.py", os.path.basename(module)):
            raise OptionError(f"Python cannot import {module}. Name it like my_trainer.py.")
        if importlib.util.find_spec("pip") is None:
            raise MissingExtraError(
                f"TFX installs {module} with pip, which this Python lacks. Run python -m ensurepip."
            )


def _to_json(result: Any) -> dict[str, Any]:
    scores, blessing = result.evaluation, result.blessing
    judged = {"blessed": blessing.blessed, f"baseline_{scores.metric}": blessing.baseline}
    return {
        "task": scores.task,
        "anomalies": result.anomalies,
        "training": result.history and dataclasses.asdict(result.history),
        "evaluation": judged | scores.to_json(),
        "test": result.test and result.test.to_json(),
        "headline": "test" if result.test else "evaluation",
        "model": result.model,
    }


def _outcome(result: Any, min_accuracy: float | None) -> Iterator[str]:
    from tfx_audio.cli.scores import details

    scores, history = result.evaluation, result.history
    yield from (f"  anomaly: {anomaly[:200]}" for anomaly in result.anomalies)
    if history:
        resumed = f", resumed after epoch {history.resumed_after}" * bool(history.resumed_after)
        trained = counted(len(history.epochs), "epoch")
        yield f"Trained for {trained}{resumed}, and kept the weights of epoch {history.kept}"
        yield from (f"  warning: {note}" for note in history.notes)
    yield scores.line("evaluation record", is_headline=not result.test)
    yield from details(scores)
    if result.blessing.baseline is not None:
        yield f"  {result.blessing.comparison(scores)}"
    if result.test:
        yield result.test.line("test record")
        yield from details(result.test)
    reached, trivial = (1 - v if scores.is_error else v for v in (scores.value, scores.trivial))
    if result.blessing.blessed:
        yield f"Pushed the model to {result.model}"
    elif min_accuracy is not None and reached < min_accuracy:
        yield f"Not blessed, so not pushed: it is below --min-accuracy {min_accuracy:.1%}."
    elif min_accuracy is None and reached <= trivial + 1e-9:
        yield (
            "Not blessed, so not pushed: it is no better than a model that ignores the audio, "
            f"which has {scores.shown(scores.trivial)}. Add clips or epochs, or pass "
            "--min-accuracy 0."
        )
    else:
        yield "Not blessed, so not pushed: it is over 1 point worse than the last blessed model."


def _check_out(out: str, options: IngestOptions) -> None:
    if files.is_remote(out):
        raise OptionError(
            f"{out} is a URL, and `run` keeps its metadata in SQLite. Choose a local folder."
        )
    if re.search(r"[*?[]", out):
        raise OptionError(
            f"{out} has one of * ? [ in it, which TFX reads as a glob. Choose another folder."
        )
    held = [name for name in options.storage.children(out) if not name.startswith(".")]
    if held and LOG not in held and not options.overwrite:
        raise DatasetError(
            f"{out} already holds {held[0]!r}, and is not from an earlier run. Choose an empty "
            "folder, or pass --overwrite to write there all the same."
        )
