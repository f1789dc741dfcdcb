"""Shows a survey as one page that needs nothing else."""

from collections.abc import Mapping
from typing import Any

import jinja2

from tfx_audio.inspection.clip_figure import figure
from tfx_audio.inspection.survey import Survey
from tfx_audio.records.summary import format_duration, format_warning
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage


def write_page(
    path: files.Path, survey: Survey, found: Mapping[str, Any], run: Mapping[str, Any] | None = None
) -> None:
    """Writes the page. `run` adds a pipeline's model, as `score_page.about_run` gives it."""
    clips: dict[str, list[dict[str, Any]]] = {}
    for split, picked in survey.chosen().items():
        for number, row in survey.source.whole(split, set(picked)):
            if clip := figure(row, f"{split}[{number}]"):
                clips.setdefault(picked[number], []).append(clip | {"split": split})
    render(path, "report.html.jinja", d=found, clips=dict(sorted(clips.items())), run=run)


def render(path: files.Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(
        duration=format_duration,
        warning=format_warning,
        number="{:,}".format,
    )
    with Storage.of().create(files.absolute(path)) as file:
        file.write(
            environment.get_template(template).render(values).encode(errors="backslashreplace")
        )
