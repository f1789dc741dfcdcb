"""Lhotse's manifests: supervisions with their recordings, or cuts."""

import contextlib
import marshal
import math
from collections.abc import Iterator
from typing import Any

from tfx_audio.corpora import names
from tfx_audio.corpora.inventory import Inventory
from tfx_audio.corpora.tables import cell_values, json_rows
from tfx_audio.corpora.tables.table import Table, TableRow
from tfx_audio.corpora.texts import Text
from tfx_audio.storage import scratch

_ROLES = {role: role for role in ("audio", "id", "start", "duration", "channel")}
_LEFT_OUT = ("recording_id", "channel", "custom", "alignment")


def tables(inventory: Inventory, text: Text, first: dict[str, Any]) -> list[Table] | None:
    """Returns None for another format, and no table for a file that is read with another."""
    file = text.file

    def beside(kind: str, other: str) -> Text | None:
        base = names.base(file.name)
        found = kind in base and inventory.sibling(file, base.replace(kind, other))
        return Text(inventory, found) if found else None

    if str(first.get("type")).endswith("Cut"):
        if inventory.single or not beside("cuts", "supervisions"):
            return [Table(lambda: _cuts(text), text.use, roles=_ROLES, form="Lhotse")]
        return []
    if "sources" in first and "sampling_rate" in first:
        if inventory.single or not beside("recordings", "supervisions"):
            return [Table(lambda: _recordings(text), text.use, roles=_ROLES, form="Lhotse")]
        return []
    if "recording_id" in first and (recordings := beside("supervisions", "recordings")):

        def use() -> None:
            text.use()
            recordings.use()

        return [Table(lambda: _supervisions(text, recordings), use, roles=_ROLES, form="Lhotse")]
    return None


def _recordings(text: Text) -> Iterator[TableRow]:
    for row in json_rows.rows(text):
        yield row if row.problem else _row(row.line, row.cells, {"id": row.cells.get("id")})


def _supervisions(text: Text, recordings: Text) -> Iterator[TableRow]:
    schema = "CREATE TABLE recordings (id TEXT PRIMARY KEY, recording BLOB)"
    with contextlib.closing(scratch.database(schema)) as db:
        listed = (row.cells for row in json_rows.rows(recordings))
        db.executemany(
            "INSERT OR IGNORE INTO recordings VALUES (?, ?)",
            ((cell_values.as_text(cells.get("id")), marshal.dumps(cells)) for cells in listed),
        )
        for row in json_rows.rows(text):
            id_ = cell_values.as_text(row.cells.get("recording_id"))
            found = db.execute("SELECT recording FROM recordings WHERE id = ?", [id_]).fetchone()
            if found:
                yield _row(row.line, marshal.loads(found[0]), row.cells)
            else:
                problem = f"{recordings.file.name} has no recording {id_!r}. Add it."
                yield TableRow(row.line, {}, row.problem or problem)


def _cuts(text: Text) -> Iterator[TableRow]:
    for line, cut, problem in json_rows.rows(text):
        start, supervisions = cell_values.as_float(cut.get("start")), cut.get("supervisions") or []
        is_listed = isinstance(supervisions, list) and all(type(s) is dict for s in supervisions)
        if math.isnan(start) or not is_listed:
            yield TableRow(line, {}, problem or "it is not a cut of one recording. Save its audio.")
            continue
        whole = {name: cut.get(name) for name in ("id", "start", "duration", "channel")}
        for supervision in supervisions or [whole | {"start": 0}]:
            offset = cell_values.as_float(supervision.get("start"))
            yield _row(line, cut.get("recording"), supervision | {"start": start + offset})


def _row(line: int, recording: Any, supervision: dict[str, Any]) -> TableRow:
    if "duration" in supervision and math.isnan(cell_values.as_float(supervision.get("start"))):
        return TableRow(line, {}, "its start is not a number. Fix it.")
    channel = supervision.get("channel")
    wanted = channel if isinstance(channel, list) else [] if channel is None else [channel]
    try:
        (source,) = (s for s in recording["sources"] if {*wanted} <= {*s["channels"]})
        is_file = source["type"] in ("file", "url") and not recording.get("transforms")
        cells = {name: value for name, value in supervision.items() if name not in _LEFT_OUT}
        # The file numbers its own channels, whatever the recording calls them.
        is_one = len(wanted) == 1 and len(source["channels"]) > 1
        cells |= {"channel": source["channels"].index(wanted[0])} if is_one else {}
        cells = (supervision.get("custom") or {}) | cells | {"audio": source["source"]}
    except (KeyError, TypeError, ValueError, AttributeError):
        return TableRow(line, {}, "no one file of its recording holds its channels. Fix it.")
    if not is_file:
        problem = "its audio comes from a command or a transform, which is never run. Save it."
        return TableRow(line, {}, problem)
    return TableRow(line, cells)
