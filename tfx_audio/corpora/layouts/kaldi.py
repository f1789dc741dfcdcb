"""Kaldi data folders: wav.scp, with segments, text and utt2spk if they are there."""

import contextlib
import itertools
from collections.abc import Iterator

from tfx_audio.corpora import names, split_names, texts
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.corpora.layouts import manifests
from tfx_audio.corpora.layouts.listings import Listing
from tfx_audio.corpora.options import CorpusOptions
from tfx_audio.corpora.references import Inputs, Reject
from tfx_audio.corpora.tables import cell_values
from tfx_audio.corpora.tables.clips import ClipReader
from tfx_audio.corpora.tables.locator import Locator
from tfx_audio.corpora.tables.table import Row
from tfx_audio.storage import scratch

_FEATURES = {"text": "text", "utt2spk": "speaker", "utt2lang": "language"}
_SIDES = "reco2file_and_channel"


def listing(
    inventory: Inventory, scp: File, options: CorpusOptions, *, among_others: bool
) -> Listing:
    folder = names.base((names.folder(scp.name) or inventory.root).rstrip("/"))
    tables = {
        name: texts.used(inventory, file)
        for name in ("wav.scp", "segments", "spk2gender", _SIDES, *_FEATURES)
        if (file := scp if name == "wav.scp" else inventory.sibling(scp, name))
    }
    held = ["id", "channel", *["start", "end"] * ("segments" in tables)]
    held += [_FEATURES[name] for name in ("text", "utt2spk") if name in tables]

    def read(split: str | None) -> Inputs:
        assigned, notes = {role: role for role in held}, inventory.notes
        reader = ClipReader(scp.name, assigned, options, inventory.header, notes, is_open=False)
        return reader.read(_rows(inventory, tables, options), split)

    return Listing(scp.name, split_names.in_file_name(folder, among_others=among_others), read)


def _rows(
    inventory: Inventory, tables: dict[str, texts.Text], options: CorpusOptions
) -> Iterator[Row | Reject]:
    scp, segments = tables["wav.scp"], tables.get("segments")
    schema = "CREATE TABLE entries (file, key, value); CREATE INDEX by_key ON entries (file, key)"
    with contextlib.closing(scratch.database(schema)) as db:
        for name, table in tables.items():
            if name != "segments":
                entries = ((name, *pair) for pair in table.pairs())
                db.executemany("INSERT INTO entries VALUES (?, ?, ?)", entries)

        def lookup(name: str, key: str) -> str:
            found = db.execute("SELECT value FROM entries WHERE file = ? AND key = ?", (name, key))
            return str(next(found, [""])[0])

        paths = ((path, "", None) for _, path in scp.pairs() if not _is_command(path))
        sample = list(itertools.islice(paths, manifests.SAMPLE_ROWS))
        locator = Locator(inventory, scp.file.name, sample, options.audio_root) if sample else None
        # The sides of a call matter only where they share a file.
        query = "SELECT 1 FROM entries WHERE file = 'wav.scp' GROUP BY value HAVING count(*) > 1"
        has_sides = _SIDES in tables and db.execute(query).fetchone()
        for id_, value in (segments or scp).pairs():
            cells: dict[str, object] = {"id": id_}
            recording, where = id_, f"{(segments or scp).file.name}:{id_}"
            if segments:
                recording, *fields = value.split() or [""]
                cells |= zip(
                    ("start", "end", "channel"), map(cell_values.cell, fields), strict=False
                )
            if has_sides:
                cells.setdefault("channel", "".join(lookup(_SIDES, recording).split()[1:]))
            cells |= {f: lookup(name, id_) for name, f in _FEATURES.items() if name in tables}
            if "spk2gender" in tables:
                cells["gender"] = lookup("spk2gender", str(cells.get("speaker")))
            path = lookup("wav.scp", recording) if segments else value
            if _is_command(path):
                reason = (
                    "wav.scp gives a shell command for it, which is never run. List a file instead."
                )
                yield Reject(where, "command", reason)
            elif path and locator and (audio := locator.find(path)):
                inventory.mark_used(audio.name)
                locator.warn_if_by_name(path, audio)
                yield Row(where, cells, audio)
            else:
                tried = locator.tried(path) if locator and path else "entry for it in wav.scp"
                yield Reject(
                    where,
                    "missing",
                    f"there is no {tried}. Fix wav.scp, or set audio_root (--audio-root).",
                )


def _is_command(path: str) -> bool:
    return path.endswith("|") or path.startswith("|")
