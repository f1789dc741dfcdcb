"""`tfx-audio inspect`."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import click

from tfx_audio.cli import terminal
from tfx_audio.common.checks import counted, printable
from tfx_audio.inspection import report, spreadsheet
from tfx_audio.inspection.source import Source
from tfx_audio.inspection.survey import Survey
from tfx_audio.records.summary import format_duration, format_warning
from tfx_audio.storage.outputs import Outputs


def inspect(
    dataset: str, *, as_json: bool, html: str | None, csv: str | None, overwrite: bool
) -> None:
    outputs = Outputs([dataset], overwrite=overwrite)
    outputs.check(html, csv)
    with (
        terminal.session(verbose=False),
        Survey(Source(dataset)) as surveyed,
        contextlib.ExitStack() as written,
    ):
        found = surveyed.to_json()
        if html:
            written.enter_context(outputs.create(html)).write(report.page(surveyed, found))
        if csv:
            spreadsheet.write_csv(surveyed.source, written.enter_context(outputs.create(csv)))
    click.echo(json.dumps(found) if as_json else "\n".join(map(printable, _lines(found))))


def _lines(found: Mapping[str, Any]) -> Iterator[str]:
    yield found["path"]
    width = max([13, *map(len, found["splits"])])
    for name, split in found["splits"].items():
        parts = [
            counted(split["records"], "record"),
            format_duration(split["seconds"]) if split["seconds"] else "",
        ]
        parts += [
            counted(count, what)
            for what, count in (("label", split["distinct_labels"]), ("speaker", split["speakers"]))
            if count
        ]
        yield f"  {name:{width}} {', '.join(filter(None, parts))}"
    if spread := found["durations"]:
        extent = "{min:.2f} s to {max:.2f} s, median {median:.2f} s".format(**spread)
        yield f"  {'durations':{width}} {extent}"
    for title, key in (
        ("labels", "labels"),
        ("speakers", "speakers"),
        ("source rates", "source_sample_rates"),
        ("codecs", "codecs"),
        ("rejected", "rejected_by_cause"),
    ):
        if counts := list(found[key].items()):
            listed = ", ".join(f"{value} ({count:,})" for value, count in counts[:12])
            yield f"  {title:{width}} {listed}{', ...' * (len(counts) > 12)}"
    yield from (f"warning: {format_warning(warning)}" for warning in found["warnings"])
