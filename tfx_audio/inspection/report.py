"""Shows a survey as one page that needs nothing else."""

from collections.abc import Mapping
from typing import Any

import jinja2

from tfx_audio.inspection.clip_figure import figure
from tfx_audio.inspection.survey import Survey
from tfx_audio.records.summary import format_duration, format_warning


def page(survey: Survey, found: Mapping[str, Any], run: Mapping[str, Any] | None = None) -> bytes:
    """Returns the page. `run` adds a pipeline's model, as `score_page.about_run` gives it."""
    clips: dict[str, list[dict[str, Any]]] = {}
    for split, picked in survey.chosen().items():
        for number, row in survey.source.whole(split, set(picked)):
            if clip := figure(row, f"{split}[{number}]"):
                clips.setdefault(picked[number], []).append(clip | {"split": split})
    return render("report.html.jinja", d=found, clips=dict(sorted(clips.items())), run=run)


def render(template: str, **values: Any) -> bytes:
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
    return environment.get_template(template).render(values).encode(errors="backslashreplace")
