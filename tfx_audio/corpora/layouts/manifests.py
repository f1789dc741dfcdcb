"""One manifest: its format, its columns' roles, and where its audio is."""

import itertools
from collections.abc import Collection
from typing import Any

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora import split_names
from tfx_audio.corpora.file_kinds import is_audio_name
from tfx_audio.corpora.formats import label_studio
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.corpora.layouts import listings
from tfx_audio.corpora.options import CorpusOptions
from tfx_audio.corpora.references import Inputs, Reject
from tfx_audio.corpora.tables import cell_values, roles, times
from tfx_audio.corpora.tables.clips import ClipReader
from tfx_audio.corpora.tables.delimited import NoAudioColumnError
from tfx_audio.corpora.tables.locator import Locator
from tfx_audio.corpora.tables.table import Row, Table, TableRow
from tfx_audio.records import events
from tfx_audio.storage import files

SAMPLE_ROWS = 20


class Manifest:
    """A table whose columns are understood and whose audio has been found.

    Raises CorpusError if the table is no such thing.

    Attributes:
        split: The one that its own name, sheet or folder gives.
        sample: The cells of its first rows.
    """

    def __init__(
        self,
        inventory: Inventory,
        file: File,
        table: Table,
        options: CorpusOptions,
        *,
        among_others: bool = False,
    ) -> None:
        self._inventory, self.file, self.table, self._options = inventory, file, table, options
        self.name = file.name + (f"[{table.sheet}]" if table.sheet else "")
        self.split = split_names.in_file_name(table.sheet) or listings.table_split(
            file.name, inventory.folders(file.name), among_others=among_others
        )
        head = list(itertools.islice(table.rows(), SAMPLE_ROWS))
        self.sample, self.is_empty = [row.cells for row in head if row.cells], not head
        self.roles: dict[str, str] = {}
        if self.is_empty:
            return
        self.header = table.header or list({k: 0 for cells in self.sample for k in cells})
        if table.form and not self.sample:
            raise CorpusError(f"{self.name}:{head[0].line}: {head[0].problem}")
        self.roles = roles.assign(self.header, options.columns or {}, self.name)
        self.roles |= {r: c for r, c in table.roles.items() if r not in (options.columns or {})}
        self.roles["audio"] = self.roles.get("audio") or self._guess_audio()
        paths = [found for cells in self.sample if (found := self._wanted(cells, self.split))[0]]
        self._locator = self._locate(paths or [("", "", None)])

    @property
    def says_what_clips_are(self) -> bool:
        """False for a table that only names files, perhaps with some figures."""
        has_label = not self.is_empty and roles.likely_label(self.header, has_separator=True)
        return bool(has_label or self.has_times or self.roles.keys() & {"label", "text"})

    @property
    def has_times(self) -> bool:
        if self.is_empty:
            return False
        free = [column for column in self.header if column not in self.roles.values()]
        return "start" in self.roles | times.likely(free, self.roles) or events.STARTS in free

    def describe(self) -> str:
        used = ", ".join(
            f"{role}={column}" for role, column in self.roles.items() if role != column
        )
        return self.name + (f" with {used}" if used else "")

    def found_in_sample(self) -> int:
        return sum(
            self._find(*self._wanted(cells, self.split)) is not None for cells in self.sample
        )

    def lists_more_than(self, count: int) -> bool:
        return next(itertools.islice(self.table.rows(), count, None), None) is not None

    def listing(self, folder_labels: Collection[str] = ()) -> listings.Listing:
        """`folder_labels` are those that the folders would give, to compare with its own."""
        return listings.Listing(self.name, self.split, lambda s: self._read(s, folder_labels))

    def _read(self, split: str | None, folder_labels: Collection[str]) -> Inputs:
        inventory = self._inventory
        self.table.use()
        if self.is_empty:
            inventory.notes.add_empty_split(split or self.name)
            return
        if self._locator.doubt:
            message = "Their paths are ambiguous, being found in two folders; see --audio-root"
            inventory.notes.add("ambiguous-paths", message, f"{self.name} ({self._locator.doubt})")
        reader = ClipReader(self.name, self.roles, self._options, inventory.header, inventory.notes)
        rows = (self._with_audio(row, split, folder_labels) for row in self.table.rows())
        yield from reader.read(rows, split)

    def _with_audio(
        self, row: TableRow, split: str | None, folder_labels: Collection[str]
    ) -> Row | Reject:
        where, notes = f"{self.name}:{row.line}", self._inventory.notes
        path, label, split = self._wanted(row.cells, split)
        if row.problem or not path:
            return Reject(where, "manifest", row.problem or "it names no audio file. Add one.")
        if (found := self._find(path, label, split)) is None:
            reason = (
                f"there is no {self._locator.tried(path) or 'one file of that name'}. Fix the "
                "path, or set audio_root (--audio-root)."
                if files.is_reachable(path)
                else "that kind of URL is not read. Download it, and list the file."
            )
            return Reject(path, "missing", f"{where} lists it, but {reason}")
        self._inventory.mark_used(found.name)
        if self.table.form != label_studio.FORM:
            self._locator.warn_if_by_name(path, found)
        if label in folder_labels and not label.isdigit():
            folders = found.name.split("/")[:-1]
            if label not in folders and any(name in folder_labels for name in folders):
                message = "The manifest's label was used, though their folder names another"
                notes.add("label-conflict", message, found.name)
        return Row(where, row.cells, found)

    def _wanted(self, cells: dict[str, Any], split: str | None) -> tuple[str, str, str | None]:
        """Returns a row's path, label and split."""
        column, as_text = self.roles.get, cell_values.as_text
        split = split or as_text(cells.get(column("split", ""))) or None
        path = as_text(cells.get(self.roles["audio"])).strip()
        return path, as_text(cells.get(column("label", ""))), split

    def _find(self, path: str, label: str, split: str | None) -> File | None:
        found = self._locator.find(path, label, split)
        if found is None and self.table.form == label_studio.FORM:
            return self._locator.find(label_studio.UPLOAD_PREFIX.sub("", path), label, split)
        return found

    def _locate(self, paths: list[tuple[str, str, str | None]]) -> Locator:
        if self.table.form == label_studio.FORM:
            paths += [(label_studio.UPLOAD_PREFIX.sub("", row[0]), *row[1:]) for row in paths]
        return Locator(self._inventory, self.file.name, paths, self._options.audio_root)

    def _guess_audio(self) -> str:
        found = [
            column
            for column in self.header
            if any(is_audio_name(cell_values.as_text(row.get(column))) for row in self.sample)
        ]
        if len(found) == 1 or (not found and "id" in self.roles):
            return found[0] if found else self.roles["id"]
        if not found:
            raise NoAudioColumnError(self.name)
        raise CorpusError(
            f"{self.name} has several columns of audio files, {', '.join(found)}. Choose one with "
            "columns (--columns audio=COLUMN)."
        )
