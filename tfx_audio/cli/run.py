"""`tfx-audio run`."""

import ctypes
import dataclasses
import importlib.util
import json
import os
import re
from collections.abc import Iterator
from typing import Any

import click

from tfx_audio.cli import terminal
from tfx_audio.common import progress
from tfx_audio.common.checks import MIB, printable
from tfx_audio.common.errors import (
    DatasetError,
    Error,
    MissingExtraError,
    OptionError,
    install_hint,
)
from tfx_audio.corpora.selection import Selection
from tfx_audio.corpora.splits import RUN_EVAL_FRACTION
from tfx_audio.ingestion import ingest
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.inspection import report, survey
from tfx_audio.inspection.source import Source
from tfx_audio.records import layout
from tfx_audio.records.summary import Summary
from tfx_audio.storage import files
from tfx_audio.storage.locks import locked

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
    epochs: int | None = None,
    min_accuracy: float = 0.0,
    is_rate_given: bool = False,
    as_json: bool = False,
    verbose: bool = False,
) -> bool:
    """Runs the pipeline and prints its result. Returns whether the model was blessed."""
    source, out = files.absolute(source), files.absolute(out)
    is_dataset = layout.is_dataset(options.storage, source)
    if options.dry_run:
        if is_dataset:
            raise OptionError(f"{source} is a dataset, not a corpus. `inspect` describes it.")
        with terminal.session(verbose=verbose):
            read = ingest.run(
                [Selection.of(options.storage, source)], out, options, RUN_EVAL_FRACTION
            )
        click.echo(json.dumps(read.to_dict()) if as_json else read)
        return True
    require_tfx()
    if is_dataset and not is_rate_given:
        options = dataclasses.replace(options, sample_rate="native")
    Selection.of(options.storage, source).check_exists()
    _check_out(out, options)
    # Before threads start, so that none keeps freed blocks of its own.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
    log = os.path.join(out, LOG)
    steps: list[dict[str, Any]] = []
    with locked(options.storage, out), terminal.session(verbose=verbose, log=log) as screen:
        progress.report("Loading TFX", 0)
        from tfx_audio.components.default_pipeline import runner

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
            result = runner.run(
                source, out, options, epochs=epochs, min_accuracy=min_accuracy, on_step=on_step
            )
        except Error as error:
            if type(error) is Error and not verbose:
                raise Error(f"{str(error).rstrip('.')}. {log} has the details.") from error
            raise
        outcome = {
            "anomalies": result.anomalies,
            "evaluation": dataclasses.asdict(result.evaluation),
            "steps": steps,
            "model": result.model,
            "report": os.path.join(out, REPORT),
        }
        with survey.Survey(Source(result.dataset.root)) as surveyed:
            report.write_page(os.path.join(out, REPORT), surveyed, surveyed.to_json(), outcome)
    summary = Summary.of(result.dataset)
    if as_json:
        click.echo(json.dumps(summary.to_dict() | outcome))
    else:
        lines = [*_outcome(result, min_accuracy), f"The report is {outcome['report']}"]
        click.echo("\n".join([str(summary), *map(printable, lines)]))
    return result.evaluation.blessed


def _outcome(result: Any, min_accuracy: float) -> Iterator[str]:
    evaluation = result.evaluation
    yield from (f"  anomaly: {anomaly[:200]}" for anomaly in result.anomalies)
    baseline = evaluation.baseline_accuracy
    against = "" if baseline is None else f"; the last blessed model has {baseline:.1%}"
    scored = f"{evaluation.records:,} evaluation records"
    yield f"Accuracy {evaluation.accuracy:.1%} on {scored}{against}"
    for column, found in evaluation.slices.items():
        weakest = sorted(found, key=lambda name: found[name]["accuracy"])[:3]
        yield f"  weakest by {column}: " + ", ".join(
            f"{name} {found[name]['accuracy']:.1%}" for name in weakest
        )
    if evaluation.blessed:
        yield f"Pushed the model to {result.model}"
    elif evaluation.accuracy < min_accuracy:
        yield f"Not blessed, so not pushed: it is below --min-accuracy {min_accuracy:.1%}."
    else:
        yield "Not blessed, so not pushed: it is more than a point below the last blessed model."


def _check_out(out: str, options: IngestOptions) -> None:
    if files.is_remote(out):
        raise OptionError(
            f"{out} is a URL, and `run` keeps its metadata in SQLite. Choose a local folder."
        )
    if re.search(r"[*?[]", out):
        raise OptionError(
            f"{out} has one of * ? [ in it, which TFX takes for a glob. Choose another folder."
        )
    held = [name for name in options.storage.children(out) if not name.startswith(".")]
    if held and LOG not in held and not options.overwrite:
        raise DatasetError(
            f"{out} already holds {held[0]!r}, and is not from an earlier run. Choose an empty "
            "folder, or pass --overwrite to write there all the same."
        )
