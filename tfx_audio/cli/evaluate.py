"""`tfx-audio evaluate`. It needs TensorFlow, but not TFX."""

import contextlib
import json
import os
import tempfile
from typing import Any

import click

from tfx_audio.cli import terminal
from tfx_audio.common import progress
from tfx_audio.common.checks import counted, printable
from tfx_audio.common.errors import OptionError
from tfx_audio.corpora.split_names import EVAL, TEST, TRAIN, role
from tfx_audio.ingestion.ingest import ingest
from tfx_audio.records import layout
from tfx_audio.storage import files


def evaluate(
    model_path: str,
    source: str,
    options: dict[str, Any],
    *,
    splits: tuple[str, ...],
    task: str | None,
    as_json: bool,
    html: str | None,
    csv: str | None,
    verbose: bool,
) -> None:
    """`options` are those of ingest that the user gave."""
    for path in filter(None, (html, csv)):
        if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
            raise OptionError(f"{path} cannot be written. Name a file in a folder that exists.")
    with terminal.session(verbose=verbose), contextlib.ExitStack() as stack:
        progress.report("Loading the model", 0)
        from tfx_audio.cli import scores as shown
        from tfx_audio.inference.loaded import LoadedModel
        from tfx_audio.inference.scores import score
        from tfx_audio.inspection import results_table, score_page

        model, root, rejected = LoadedModel(model_path, task), files.absolute(source), 0
        is_dataset = layout.is_dataset(files.Storage.of(), root)
        if not is_dataset or options.keys() - {"workers", "memory"}:
            implied = {} if is_dataset else dict(model.task.ingest_options)
            root = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "dataset")
            rate = model.card.sample_rate
            summary = ingest(source, root, sample_rate=rate, **implied | options)
            rejected = summary.rejected
        dataset = layout.Dataset.open(root)
        chosen = _chosen(source, list(dataset.splits), splits)
        scores = score(
            model,
            dataset,
            chosen,
            trained_on=TRAIN if TRAIN in dataset.splits and TRAIN not in chosen else None,
            on_result=stack.enter_context(results_table.writer(csv, model.task)),
        )
        if rejected:
            scores.warnings.append(
                f"{counted(rejected, 'input')} could not be read; `tfx-audio ingest` says why."
            )
        if html:
            score_page.write(html, f"{model.folder} on {source}", dataset, scores)
    if as_json:
        click.echo(json.dumps(scores.to_json() | {"model": model.folder, "rejected": rejected}))
    else:
        where = f" of {', '.join(chosen)}" if len(dataset.splits) > 1 else ""
        click.echo("\n".join(map(printable, shown.lines(scores, "record", where))))


def _chosen(source: str, held: list[str], asked: tuple[str, ...]) -> list[str]:
    """By default the test splits, or else those for evaluation, or else all there are."""
    if not asked:
        by_role = ([name for name in held if role(name) == wanted] for wanted in (TEST, EVAL))
        return next(filter(None, by_role), held)
    chosen = []
    for name in asked:
        found = [name] if name in held else [own for own in held if role(own) == name.lower()]
        if not found:
            raise OptionError(
                f"{source} has no split {name!r}. Choose from {', '.join(held)}, or leave out "
                "--split."
            )
        chosen += found
    return list(dict.fromkeys(chosen))
