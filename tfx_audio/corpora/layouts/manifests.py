"""Turns the rows of a manifest into references."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora import names, splits, texts
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.corpora.options import CorpusOptions
from tfx_audio.corpora.references import Reference, Reject
from tfx_audio.corpora.tables import cell_values, json_rows, roles
from tfx_audio.corpora.tables.delimited import Delimited, TableRow, is_audio_name
from tfx_audio.corpora.tables.locator import Locator
from tfx_audio.records.warnings import Warnings

SUFFIXES = ("csv", "tsv", "psv", "jsonl", "ndjson", "json")
SAMPLE_ROWS = 20

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:[.,]\d*)?)")
_LJSPEECH = {"column1": "id", "column2": "text", "column3": "normalized_text"}


class Manifest:
    """A manifest whose columns are understood and whose audio has been found.

    Raises CorpusError if the file is no such thing.
    """

    def __init__(
        self,
        inventory: Inventory,
        file: File,
        options: CorpusOptions,
        *,
        plain_quotes: bool = False,
    ) -> None:
        self._inventory, self.file = inventory, file
        with inventory.open(file) as opened:
            self._encoding = texts.encoding_of(opened)
        chosen = dict(options.columns or {})
        self._table: Delimited | None = None
        self.is_ljspeech = False
        if not json_rows.is_json(self._lines):
            self._table = table = Delimited(
                self._lines, file.name, chosen, plain_quotes=plain_quotes
            )
            self.is_ljspeech = not table.has_header and table.delimiter == "|" and not chosen
            if self.is_ljspeech:
                table.header = [_LJSPEECH.get(column, column) for column in table.header]
            elif not table.has_header and len(table.header) > 1 and not chosen:
                raise CorpusError(
                    f"{file.name} has no header, so its {len(table.header)} columns could mean "
                    "anything. Add one, or number them: --columns audio=1,label=2."
                )
        sample = [row.cells for row in itertools.islice(self._rows(), SAMPLE_ROWS) if row.cells]
        self.is_empty = next(self._rows(), None) is None
        if self.is_empty:
            return
        self._chosen = chosen
        header = (
            self._table.header if self._table else list({k: 0 for cells in sample for k in cells})
        )
        self._roles = roles.assign(header, chosen, file.name)
        audio = self._roles.get("audio") or self._guess_audio(header, sample)
        self._roles["audio"] = audio
        paths = [path for cells in sample if (path := cell_values.as_text(cells.get(audio)))]
        self._locator = Locator(inventory, file.name, paths or [""], options.audio_root)

    @property
    def split(self) -> str | None:
        """The split that the manifest's own name or folder gives."""
        folders = filter(splits.is_split_name, reversed(self._inventory.folders(self.file.name)))
        return splits.split_in_name(names.stem(names.base(self.file.name))) or next(folders, None)

    def describe(self) -> str:
        used = ", ".join(
            f"{role}={column}" for role, column in self._roles.items() if role != column
        )
        return self.file.name + (f" with {used}" if used else "")

    def read(self, notes: Warnings) -> Iterator[Reference | Reject]:
        name = self.file.name
        if self._encoding == texts.FALLBACK_ENCODING:
            notes.add("encoding", "Read as Windows-1252, not being UTF-8", name)
        if self.is_empty:
            notes.add("empty-split", "Left out, as no clip fell into them", self.split or name)
            return
        split, known = self.split, set[str]()
        for row in self._rows():
            if self._table is None and not row.cells.keys() <= known:
                # A JSON line may bring a key that the first lines lacked.
                known |= row.cells.keys()
                self._roles = roles.assign(list(row.cells), {}, name) | self._roles
                self._roles = {r: c for r, c in self._roles.items() if self._chosen.get(r) != ""}
            where = f"{name}:{row.line}"
            path = cell_values.as_text(row.cells.get(self._roles["audio"])).strip()
            if row.problem or not path:
                yield Reject(where, "manifest", row.problem or "it names no audio file. Add one.")
            elif (found := self._locator.find(path)) is None:
                reason = (
                    f"{where} lists it, but there is no "
                    f"{self._locator.tried(path) or 'such file'}. "
                    "Mend the path, or set audio_root (--audio-root)."
                )
                yield Reject(path, "missing", reason)
            else:
                self._inventory.mark_listed(found.name)
                yield to_reference(row.cells, self._roles, found, split, where)

    def _lines(self) -> Iterator[str]:
        with self._inventory.open(self.file) as opened:
            yield from texts.lines(opened, self.file.name, self._encoding)

    def _rows(self) -> Iterator[TableRow]:
        if self._table:
            return self._table.rows()
        return json_rows.rows(self._lines, self.file.name, self.file.place.size)

    def _guess_audio(self, header: list[str], sample: list[dict[str, Any]]) -> str:
        found = [
            c for c in header if any(is_audio_name(cell_values.as_text(r.get(c))) for r in sample)
        ]
        if len(found) == 1 or (not found and "id" in self._roles):
            return found[0] if found else self._roles["id"]
        problem = (
            f"several columns of audio files, {', '.join(found)}"
            if found
            else "no column of audio files"
        )
        raise CorpusError(
            f"{self.file.name} has {problem}. Choose one with columns (--columns audio=COLUMN)."
        )


def to_reference(
    cells: dict[str, Any], assigned: dict[str, str], audio: File, split: str | None, where: str
) -> Reference | Reject:
    """Applies a row to its audio. Columns with no role become features."""
    by_role = {role: cells.get(column) for role, column in assigned.items()}
    try:
        start, end = (_seconds(by_role.get(role)) for role in ("start", "end"))
        if start is not None and end is None and (duration := _seconds(by_role.get("duration"))):
            end = start + duration
    except ValueError as error:
        return Reject(audio.name, "segment", f"{where}: {error}")
    # Kaldi writes -1 for the end of the recording.
    start, end = start or 0.0, None if end == -1 else end
    if start < 0 or (end is not None and end <= start):
        return Reject(
            audio.name, "segment", f"{where} runs from {start:g} to {end} s. Mend its times."
        )

    used = {column for role, column in assigned.items() if role != "duration"}
    features = {column: cell for column, cell in cells.items() if column not in used}
    for role in (*cell_values.TEXT_FEATURES, "split"):
        if role in features:
            features["corpus_" + role] = features.pop(role)
        if role in by_role:
            features[role] = by_role[role]
    whole = (
        audio.name
        if not start and end is None
        else f"{audio.name}@{start:.10g}-{'' if end is None else f'{end:.10g}'}"
    )
    top = audio.name.partition("/")[0]
    split = split or (top if splits.is_split_name(top) else None)
    id_ = cell_values.as_text(by_role.get("id")) or whole
    return Reference(id_, audio.name, audio.place, features, split, start, end)


def _seconds(cell: Any) -> float | None:
    text = cell_values.as_text(cell).strip()
    number = cell_values.as_number(cell)
    if number is None and text:
        number = cell_values.cell(text)[1]
        if clock := _CLOCK.fullmatch(text):
            number = (
                3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
            )
        elif re.fullmatch(r"\d{1,12}(\.\d*)?", text):
            number = float(text)
    if text and (number is None or not abs(number) < 1e9) and not (number and math.isnan(number)):
        raise ValueError(f"the time {text!r} is not clear. Write seconds with a point, as in 1.5.")
    return None if number is None or math.isnan(number) else float(number)
