"""`tfx-audio run`."""

import importlib.util
import json
import os
import re
from typing import Any

import click

from tfx_audio.cli import terminal
from tfx_audio.common import files, progress
from tfx_audio.common.errors import DatasetError, Error, MissingExtraError, OptionError, install_hint
from tfx_audio.common.heap import share_one_heap
from tfx_audio.common.options import IngestOptions
from tfx_audio.common.values import MIB, printable
from tfx_audio.corpora.selection import Selection
from tfx_audio.records.lock import locked
from tfx_audio.records.summary import Summary

LOG = "run.log"


def require_tfx() -> None:
    if importlib.util.find_spec("tfx") is None:
        raise MissingExtraError(f"This command needs TFX, which is not installed. {install_hint('tfx')}")


def run(
    source: str, out: str, options: IngestOptions, epochs: int | None, *, as_json: bool, verbose: bool
) -> bool:
    """Runs the pipeline and prints its result. Returns whether the model was blessed."""
    require_tfx()
    files.configure(options.beam_args)
    source, out = files.absolute(source), files.absolute(out)
    Selection.of(source).check_exists()
    _check_out(out, options.overwrite)
    share_one_heap()
    log = os.path.join(out, LOG)
    steps: list[dict[str, Any]] = []
    with locked(out), terminal.session(verbose=verbose, log=log) as screen:
        progress.report("Loading TFX", 0)
        from tfx_audio.components import running

        def on_step(step: running.Step) -> None:
            mebibytes = round(step.peak_bytes / MIB)
            steps.append(
                {"name": step.name, "seconds": round(step.seconds, 1), "peak_mib": mebibytes, "cached": step.cached}
            )
            figures = "cached" if step.cached else f"{step.seconds:6.1f} s {mebibytes:6,} MiB"
            screen.say(f"{step.name:17}{figures:>19}")

        try:
            result = running.run(source, out, options, epochs, on_step)
        except Error as error:
            if type(error) is Error and not verbose:
                raise Error(f"{str(error).rstrip('.')}. {log} has the details.") from error
            raise
    summary = Summary.of(result.dataset)
    if as_json:
        click.echo(json.dumps(summary.to_dict() | {"steps": steps, "model": result.model}))
    else:
        click.echo(f"{summary}\nPushed the model to {printable(result.model)}")
    return True


def _check_out(out: str, overwrite: bool) -> None:
    if files.is_remote(out):
        raise OptionError(
            f"{out} is a URL, and `run` keeps its metadata in SQLite. Choose a local folder."
        )
    if re.search(r"[*?[]", out):
        raise OptionError(f"{out} has one of * ? [ in it, which TFX takes for a glob. Choose another folder.")
    held = [name for name in files.children(out) if not name.startswith(".")]
    if held and LOG not in held and not overwrite:
        raise DatasetError(
            f"{out} already holds {held[0]!r}, and is not from an earlier run. Choose an empty "
            "folder, or pass --overwrite to write there all the same."
        )
