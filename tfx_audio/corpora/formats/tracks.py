"""Files of timed labels: Audacity's tracks, Raven's selections, RTTM and TIMIT's phones.

A row's `audio`, if it has one, names its recording. Otherwise the file's own name does.
"""

import re
from collections.abc import Iterator, Mapping

from tfx_audio.common.cells import unguarded
from tfx_audio.corpora import file_kinds
from tfx_audio.corpora.tables import cell_values, roles
from tfx_audio.corpora.tables.delimited import Delimited, NoAudioColumnError
from tfx_audio.corpora.tables.table import TableRow
from tfx_audio.corpora.texts import Text

RTTM, TABLES = "RTTM", "selection tables"
Rows = Iterator[TableRow]

# Audacity puts a label's frequencies on a line that starts with a backslash.
_NOT_ROWS = ("\\", ";;", "# ", "```")
# A spreadsheet may have saved it again, with quotes or another separator.
_TIME = r"\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"
_TIMED_LINE = re.compile(
    rf'"?(?P<start>{_TIME})"?(?:[ \t]+|;|,(?="?\d+\.))"?(?P<end>{_TIME})"?'
    r"(?:[ \t;,]+(?P<label>.*))?"
)
_HEAD_LINES = 20
_RAVEN_LABELS = ("annotation", "species", "common_name", "species_code", "call_type", "tags")
_RAVEN_MEASURE = re.compile("selection|view|channel|time|freq|power|file|path|offset|dur|notes")


def rows_of(text: Text, chosen: Mapping[str, str]) -> tuple[str, Rows] | None:
    """Returns the format's name and the rows; None for a file of another kind."""
    suffix = file_kinds.text_suffix(text.file.name)
    if suffix == "rttm":
        return RTTM, _rttm(text)
    if suffix == "phn":
        return "TIMIT", _timed(text, "start_sample", "end_sample")
    if rows := _selections(text, chosen):
        return TABLES, rows
    is_track = suffix in ("txt", "lab") and is_label_track(text)
    return ("label tracks", _timed(text, "start", "end")) if is_track else None


def _lines(text: Text) -> Iterator[tuple[int, str]]:
    numbered = ((number, line.strip()) for number, line in enumerate(text.lines(), 1))
    return ((n, line) for n, line in numbered if line and not line.startswith(_NOT_ROWS))


def _timed(text: Text, start: str, end: str) -> Rows:
    has_begun = False
    for number, line in _lines(text):
        if found := _TIMED_LINE.fullmatch(line):
            has_begun, label = True, found["label"] or ""
            if len(label) > 1 and label[0] == label[-1] == '"':
                label = label[1:-1].replace('""', '"')
            times = (cell_values.cell(found[name], decimal_comma=True) for name in ("start", "end"))
            yield TableRow(number, dict(zip((start, end), times, strict=True), label=label))
        # What comes before the first label, and has no time in it, is a title.
        elif has_begun or re.search(r"\d[.,]\d+[\t;, ]", line):
            yield TableRow(number, {}, "it is not a start, an end and a label. Fix the line.")


def is_label_track(text: Text) -> bool:
    head = [line.strip() for line in text.start.splitlines()]
    head = [line for line in head if line and not line.startswith(_NOT_ROWS)][:_HEAD_LINES]
    timed = [found for line in head if (found := _TIMED_LINE.fullmatch(line))]
    if 2 * len(timed) < len(head) or not timed:
        return False
    # One line of whole numbers and spaces may be a transcript that starts with numbers.
    is_exact = all("." in timed[0][name] for name in ("start", "end"))
    return len(timed) > 1 or is_exact or "\t" in timed[0][0]


def _rttm(text: Text) -> Rows:
    # Most files give one channel throughout, and mean the whole recording by it.
    has_channels = _varies(line.split()[2:3] for _, line in _lines(text) if line[:7] == "SPEAKER")
    for number, line in _lines(text):
        fields = line.split()
        if fields[0].upper() != "SPEAKER":
            continue
        if len(fields) < 8:
            yield TableRow(number, {}, "it has fewer than RTTM's eight fields. Fix the line.")
        else:
            cells = {"audio": fields[1], "start": fields[3], "duration": fields[4]}
            times = {name: cell_values.cell(cells[name]) for name in ("start", "duration")}
            cells |= {"channel": fields[2]} if has_channels else {}
            yield TableRow(number, cells | times | {"label": fields[7], "speaker": fields[7]})


def _varies(values: Iterator[object]) -> bool:
    first = next(values, None)
    return any(value != first for value in values)


def _selections(text: Text, chosen: Mapping[str, str]) -> Rows | None:
    """Reads Raven's table, or any other with times and labels."""
    if not re.search("(?i)start|begin|onset", text.start):
        return None
    try:
        table = Delimited(text.lines, text.file.name, _is_start)
    except NoAudioColumnError:
        return None
    assigned = roles.assign(table.header, {}, text.file.name)
    if not table.has_header or len(table.header) < 3:
        return None
    if is_raven(table):
        return _raven(table, has_label="label" in assigned or "label" in chosen)
    is_labelled = "label" in assigned or roles.likely_label(table.header, has_separator=False)
    rows = (_with_audio_as(assigned.get("audio", ""), row) for row in table.rows())
    return rows if is_labelled or chosen.get("label") else None


def _with_audio_as(column: str, row: TableRow) -> TableRow:
    if column in row.cells:
        row.cells["audio"] = row.cells.pop(column)
    return row


def is_raven(table: Delimited) -> bool:
    return {"selection", "begin_time"} <= {*table.header}


def _is_start(cell: str) -> bool:
    return roles.squeezed(cell).startswith(("start", "begin", "onset"))


def _raven(table: Delimited, *, has_label: bool) -> Rows:
    own = [column for column in table.header if not _RAVEN_MEASURE.search(column)]
    label = None if has_label else next((c for c in (*_RAVEN_LABELS, *own) if c in own), None)
    channels = (cell_values.as_number(row.cells.get("channel")) or 1 for row in table.rows())
    last, has_channels = None, any(channel != 1 for channel in channels)
    for row in table.rows():
        cells = row.cells
        # A selection has a row for each view of the sound.
        if cells and last == (last := cells["selection"]):
            continue
        cells.pop("view", None)
        if (channel := cell_values.as_number(cells.pop("channel", None))) and has_channels:
            cells["channel"] = int(channel) - 1
        if label in cells:
            cells["label"] = cells[label]
        if "label" in cells and (text := cell_values.as_text(cells["label"]))[:1] == "'":
            cells["label"] = unguarded(text)
        if audio := cells.pop("begin_file", None) or cells.pop("begin_path", None):
            cells["audio"] = audio
            # Times run on through a sequence of files, and the offset is within one.
            times = (cells.get(name) for name in ("begin_time", "end_time", "file_offset"))
            begin, end, offset = map(cell_values.as_number, times)
            if begin is not None and end is not None and offset is not None:
                cells["begin_time"], cells["end_time"] = offset, round(offset + end - begin, 9)
        yield row
