"""A corpus whose recordings have files of timed labels, beside them or in another folder."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator

from tfx_audio.common.errors import CorpusError, DecodeError
from tfx_audio.corpora import file_kinds, names
from tfx_audio.corpora.file_kinds import AUDIO, TEXT
from tfx_audio.corpora.formats import tracks
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.corpora.layouts import listings, partners
from tfx_audio.corpora.options import EVENTS, SECONDS, CorpusOptions
from tfx_audio.corpora.references import UNNAMED, Inputs, Reference, Reject
from tfx_audio.corpora.tables import cell_values, roles
from tfx_audio.corpora.tables.clips import ClipReader
from tfx_audio.corpora.tables.locator import Locator
from tfx_audio.corpora.tables.table import Row
from tfx_audio.corpora.texts import EncodingError, Text

_SUFFIXES = ("txt", "lab", "csv", "tsv", "rttm")
# A corpus of transcripts has as many text files as clips, and is not read twice to learn that.
_MOST_MISSES = 200


class Tracks:
    def __init__(self, inventory: Inventory, options: CorpusOptions) -> None:
        self._inventory, self._options = inventory, options

    def find(self, *, has_labels: bool) -> str | None:
        """Returns the format's name, if the tracks are what the corpus is about.

        A few tracks are not, where the folders have labels or most recordings have transcripts.
        """
        inventory, options = self._inventory, self._options
        is_asked_for = options.layout == "tracks" or options.annotations == EVENTS
        misses, covered, first, form = 0, 0, "", None
        for file in self._candidates():
            if misses >= _MOST_MISSES and file_kinds.text_suffix(file.name) in ("txt", "lab"):
                continue
            opened = self._open(file)
            rows = self._with_audio(file, opened[2]) if opened else ()
            found = (row.audio.name for row in rows if isinstance(row, Row))
            if opened and (count := sum(1 for _ in itertools.groupby(found))):
                covered, first, form = covered + count, first or file.name, form or opened[1]
                if is_asked_for or 2 * covered > inventory.count(AUDIO):
                    return form
            else:
                misses += file.place.size > 0 and not file_kinds.is_prose(file.name)
        if form and (has_labels or misses > inventory.count(AUDIO) // 2 or misses >= _MOST_MISSES):
            message = (
                "Timed labels were skipped, as a minority of the audio has them; to use them, "
                "give --layout tracks"
            )
            inventory.notes.add("unused-tracks", message, first)
            return None
        return form

    def read(self) -> Inputs:
        inventory, options = self._inventory, self._options
        in_seconds = dataclasses.replace(options, time_unit=options.time_unit or SECONDS)
        for file in self._candidates():
            is_own = partners.recording_of(inventory, file.name) is not None
            if is_own and not file.place.size:
                inventory.mark_used(file.name)
            if not (opened := self._open(file)):
                continue
            text, form, table_rows = opened
            text.use()
            if form == tracks.RTTM:
                message = (
                    "RTTM's speakers are the labels, and one name in two recordings is one voice"
                )
                inventory.notes.add("speaker-labels", message, file.name)
            # A track is named for its recording, and a list of many recordings for its split.
            split = None if is_own else listings.table_split(file.name, (), among_others=True)
            rows = self._with_audio(file, table_rows, mark=True)
            for first in rows:
                if isinstance(first, Reject):
                    yield first
                    continue
                # Row numbers start again in each track, so they are no ids.
                assigned = roles.assign(list(first.cells), options.columns or {}, file.name)
                assigned["id"] = ""
                meant = options if form == tracks.TABLES else in_seconds
                reader = ClipReader(file.name, assigned, meant, inventory.header, inventory.notes)
                for item in reader.read(itertools.chain([first], rows), split):
                    yield (
                        item._replace(origin=UNNAMED)
                        if is_own and isinstance(item, Reference)
                        else item
                    )

    def _candidates(self) -> Iterator[File]:
        # TIMIT's phones are events of a sentence, not clips.
        suffixes = (*_SUFFIXES, *["phn"] * (self._options.annotations == EVENTS))
        texts = self._inventory.of_kind(TEXT)
        return (file for file in texts if file_kinds.text_suffix(file.name) in suffixes)

    def _open(self, file: File) -> tuple[Text, str, tracks.Rows] | None:
        try:
            text = Text(self._inventory, file)
            found = tracks.rows_of(text, self._options.columns or {})
        except EncodingError:
            is_beside = self._recording(file.name, "") is not None
            if not file_kinds.is_prose(file.name) and (is_beside or text.names_audio()):
                raise
            return None
        except (CorpusError, DecodeError):
            return None
        return found and (text, *found)

    def _with_audio(
        self, track: File, rows: tracks.Rows, *, mark: bool = False
    ) -> Iterator[Row | Reject]:
        @functools.lru_cache(maxsize=64)
        def recording(name: str) -> File | None:
            found = self._recording(track.name, names.base(name.replace("\\", "/")))
            if found and mark:
                self._inventory.mark_used(found.name)
            return found

        for line, cells, problem in rows:
            where, name = f"{track.name}:{line}", cell_values.as_text(cells.get("audio"))
            if (audio := recording(name)) is None:
                reason = (
                    f"no one recording is named {name or 'as it is'}. Add it, or set audio_root "
                    "(--audio-root)."
                )
                yield Reject(where, "manifest" if problem else "missing", problem or reason)
            elif problem:
                yield Reject(audio.name, "manifest", f"{where}: {problem}")
            else:
                yield Row(where, cells, audio)

    def _recording(self, track: str, name: str) -> File | None:
        """Finds the recording of a name, or with no name the track's own."""
        inventory, root = self._inventory, self._options.audio_root
        if not (inventory.single or root):
            if name:
                return partners.recording_named(inventory, name, track)
            beside = list(itertools.islice(inventory.audio_in(names.folder(track)), 2))
            return partners.recording_of(inventory, track) or (
                beside[0] if len(beside) == 1 else None
            )
        for stem in [name] if name else partners.stems_of(track):
            with contextlib.suppress(CorpusError):
                return Locator(inventory, track, [(stem, "", None)], root).find(stem)
        return None
