"""Label Studio's exports, whose tasks hold regions: JSON, JSON-MIN and CSV."""

import contextlib
import dataclasses
import itertools
import json
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

from tfx_audio.corpora.file_kinds import is_audio_name
from tfx_audio.corpora.tables import cell_values, roles
from tfx_audio.corpora.tables.table import Table, TableRow

FORM = "Label Studio"
# An upload is stored with eight hexadecimal digits before its name.
UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")
_SAMPLE_ROWS = 200
_ROLES = {role: role for role in ("audio", "start", "end")}


def with_a_row_for_each_region(table: Table) -> Table:
    """Expands a Label Studio export, and returns any other table unchanged."""
    if not any(_is_task(row.cells) for row in itertools.islice(table.rows(), _SAMPLE_ROWS)):
        return table

    def rows() -> Iterator[TableRow]:
        for row in table.rows():
            try:
                found = [TableRow(row.line, cells) for cells in _rows(row.cells)]
            except (KeyError, TypeError, AttributeError, IndexError):
                problem = "its task was skipped, or is not as Label Studio exports one. Fix it."
                found = [TableRow(row.line, {}, problem)]
            yield from [row] if row.problem else found

    return dataclasses.replace(table, rows=rows, header=None, roles=_ROLES, form=FORM)


def _is_task(cells: dict[str, Any]) -> bool:
    if "data" in cells and isinstance(cells.get("annotations"), list):
        return True
    regions = {name: found for name, value in cells.items() if (found := _regions(value))}
    if not regions:
        return False
    # Word timings beside a transcript are a feature of the clip.
    assigned = roles.assign(list(cells), {}, "")
    return assigned.get("label") in regions or (
        not {"label", "text"} & assigned.keys() and any("labels" in r[0] for r in regions.values())
    )


def _regions(value: Any) -> list[dict[str, Any]]:
    if isinstance(value, tuple) and value[0].startswith("[{"):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value[0])
    is_list = isinstance(value, list) and all(isinstance(item, dict) for item in value)
    return value if is_list and all("start" in item and "end" in item for item in value) else []


def _rows(task: dict[str, Any]) -> Iterator[dict[str, Any]]:
    regions: list[dict[str, Any]] = []
    if "annotations" in task:
        data = task["data"]
        shared = {roles.normal(k): v for k, v in data.items()} if isinstance(data, dict) else {}
        regions, whole = _results(task["annotations"])
        shared = (shared or {"audio": data}) | whole
    else:
        shared = {}
        for name, value in task.items():
            regions += (found := _regions(value))
            if not found and value not in ([], ("", None)):
                shared[name] = value
    paths = {name: _path(cell_values.as_text(value)) for name, value in shared.items()}
    column = (
        "audio" if "audio" in paths else next((n for n in paths if is_audio_name(paths[n])), "")
    )
    shared = {name: value for name, value in shared.items() if name not in ("id", column)}
    shared |= {"audio": paths[column], "task": task.get("id")}
    # JSON-MIN lists the regions' transcripts beside them, in the same order.
    spoken = shared.pop("transcription", None) if regions else None
    spoken = spoken if isinstance(spoken, list) or spoken is None else [spoken]
    for number, region in enumerate(regions or [{}]):
        cells = shared | {"start": region.get("start"), "end": region.get("end")}
        if labels := region.get("labels", region.get("label")):
            cells["label"] = labels[0] if isinstance(labels, list) and len(labels) == 1 else labels
        if "text" in region:
            cells["text"] = region["text"]
        elif spoken and len(spoken) == len(regions):
            cells["text"] = spoken[number]
        elif spoken:
            cells["transcripts"] = spoken
        yield cells


def _results(annotations: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Returns the regions, and the whole task's label and text, of its one best annotation."""
    made = [item for item in annotations if not item.get("was_cancelled")]
    if annotations and not made:
        raise KeyError("skipped")
    chosen = max(reversed(made or [{}]), key=lambda item: bool(item.get("ground_truth")))
    regions: dict[Any, dict[str, Any]] = {}
    whole: dict[str, Any] = {}
    for number, result in enumerate(chosen.get("result", [])):
        value = result.get("value", {})
        # A region's label and its text are results with one id.
        target = regions.setdefault(result.get("id", number), {}) if "start" in value else whole
        target |= {name: value[name] for name in ("start", "end") if name in value}
        if labels := value.get("labels") or value.get("choices"):
            target.setdefault("label", labels[0] if len(labels) == 1 else labels)
        if "text" in value:
            target["text"] = " ".join(value["text"])
    return list(regions.values()), whole


def _path(url: str) -> str:
    return urllib.parse.unquote(url.rpartition("/local-files/?d=")[2])
