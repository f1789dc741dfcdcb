"""A corpus whose recordings have files of timed labels, beside them or in another folder."""

import functools
import itertools
from collections.abc import Iterator

from tfx_audio.common.errors import CorpusError, DecodeError
from tfx_audio.corpora import file_kinds, names
from tfx_audio.corpora.file_kinds import TEXT
from tfx_audio.corpora.formats import tracks
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.corpora.layouts import listings, partners
from tfx_audio.corpora.options import EVENTS, CorpusOptions
from tfx_audio.corpora.references import UNNAMED, Inputs, Reference, Reject
from tfx_audio.corpora.tables import cell_values, roles
from tfx_audio.corpora.tables.clips import ClipReader
from tfx_audio.corpora.tables.table import Row
from tfx_audio.corpora.texts import Text

_SUFFIXES = ("txt", "lab", "csv", "tsv", "rttm")
# A corpus of transcripts has as many text files as clips, and is not read twice to learn that.
_MOST_MISSES = 200


def find(inventory: Inventory, options: CorpusOptions) -> tuple[str, Inputs] | None:
    """Returns the format's name and the clips, if any file is a track of a recording."""
    misses, found = 0, None
    for file in _candidates(inventory, options):
        if misses >= _MOST_MISSES and names.suffix(file.name) in ("txt", "lab"):
            continue
        if (opened := _open(inventory, file, options)) and any(
            isinstance(row, Row) for row in _with_audio(inventory, file, opened[2])
        ):
            found = opened[1]
            break
        misses += file.place.size > 0
    return (found, _read(inventory, options)) if found else None


def _candidates(inventory: Inventory, options: CorpusOptions) -> Iterator[File]:
    # TIMIT's phones are events of a sentence, not clips.
    suffixes = (*_SUFFIXES, *["phn"] * (options.annotations == EVENTS))
    return (f for f in inventory.of_kind(TEXT) if file_kinds.text_suffix(f.name) in suffixes)


def _open(
    inventory: Inventory, file: File, options: CorpusOptions
) -> tuple[Text, str, tracks.Rows] | None:
    try:
        text = Text(inventory, file)
        found = tracks.rows_of(text, options.columns or {})
    except (CorpusError, DecodeError):
        return None
    return found and (text, *found)


def _read(inventory: Inventory, options: CorpusOptions) -> Inputs:
    notes = inventory.notes
    for file in _candidates(inventory, options):
        if not file.place.size and partners.recording_of(inventory, file.name):
            inventory.mark_used(file.name)
        if not (opened := _open(inventory, file, options)):
            continue
        text, form, rows = opened
        text.use()
        if form == tracks.RTTM:
            message = "RTTM's speakers are the labels, and one name in two recordings is one voice"
            notes.add("speaker-labels", message, file.name)
        # A track is named for its recording, and a list of many recordings for its split.
        is_own = partners.recording_of(inventory, file.name) is not None
        split = None if is_own else listings.table_split(file.name, (), among_others=True)
        found = _with_audio(inventory, file, rows, mark=True)
        if (first := next(found, None)) is None:
            continue
        columns = list(first.cells) if isinstance(first, Row) else []
        assigned = roles.assign(columns, options.columns or {}, file.name) if columns else {}
        # Row numbers start again in each track, so they are no ids.
        assigned["id"] = ""
        reader = ClipReader(file.name, assigned, options, inventory.header, notes)
        for item in reader.read(itertools.chain([first], found), split):
            yield item._replace(origin=UNNAMED) if is_own and isinstance(item, Reference) else item


def _with_audio(
    inventory: Inventory, track: File, rows: tracks.Rows, *, mark: bool = False
) -> Iterator[Row | Reject]:
    @functools.lru_cache(maxsize=64)
    def recording(name: str) -> File | None:
        base = names.base(name.replace("\\", "/"))
        if name:
            found = partners.recording_named(inventory, base, track.name)
        else:
            found = partners.recording_of(inventory, track.name)
        if found and mark:
            inventory.mark_used(found.name)
        return found

    for line, cells, problem in rows:
        where, name = f"{track.name}:{line}", cell_values.as_text(cells.get("audio"))
        if (audio := recording(name)) is None:
            reason = f"no one recording is named {name or 'as it is'}. Add it, or rename it."
            yield Reject(where, "manifest" if problem else "missing", problem or reason)
        elif problem:
            yield Reject(audio.name, "manifest", f"{where}: {problem}")
        else:
            yield Row(where, cells, audio)
