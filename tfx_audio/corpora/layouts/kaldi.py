"""Kaldi data folders: wav.scp, with segments, text and utt2spk if they are there."""

import contextlib
import itertools
from collections.abc import Iterator

from tfx_audio.corpora import names, splits
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.corpora.layouts import manifests
from tfx_audio.corpora.options import CorpusOptions
from tfx_audio.corpora.references import Reference, Reject
from tfx_audio.corpora.tables import cell_values
from tfx_audio.corpora.tables.locator import Locator
from tfx_audio.storage import scratch

_FEATURES = {"text": "text", "utt2spk": "speaker", "utt2lang": "language"}
_ROLES = ("id", "start", "end", "text", "speaker")


def read(inventory: Inventory, scp: File, options: CorpusOptions) -> Iterator[Reference | Reject]:
    folder = names.folder(scp.name)
    tables = {name: inventory.sibling(scp, name) for name in ("segments", "spk2gender", *_FEATURES)}
    split = splits.split_in_name(names.base((folder or inventory.root).rstrip("/")))
    schema = "CREATE TABLE entries (file, key, value); CREATE INDEX by_key ON entries (file, key)"
    with contextlib.closing(scratch.database(schema)) as db:
        for name, file in {"wav.scp": scp, **tables}.items():
            if file and name != "segments":
                rows = ((name, *pair) for pair in inventory.pairs(file))
                db.executemany("INSERT INTO entries VALUES (?, ?, ?)", rows)

        def lookup(name: str, key: str) -> str:
            found = db.execute("SELECT value FROM entries WHERE file = ? AND key = ?", (name, key))
            return str(next(found, [""])[0])

        paths = (path for _, path in inventory.pairs(scp) if not _is_command(path))
        sample = list(itertools.islice(paths, manifests.SAMPLE_ROWS))
        locator = Locator(inventory, scp.name, sample, options.audio_root) if sample else None
        for id_, value in inventory.pairs(tables["segments"] or scp):
            cells: dict[str, object] = {"id": id_}
            path, where = value, f"{folder}wav.scp:{id_}"
            if tables["segments"]:
                recording, *times = value.split() or [""]
                path, where = lookup("wav.scp", recording), f"{folder}segments:{id_}"
                cells |= zip(("start", "end"), map(cell_values.cell, times), strict=False)
            cells |= {
                feature: lookup(name, id_) for name, feature in _FEATURES.items() if tables[name]
            }
            if tables["spk2gender"]:
                cells["gender"] = lookup("spk2gender", str(cells.get("speaker")))
            if _is_command(path):
                reason = (
                    "wav.scp gives a shell command for it, which is never run. List a file instead."
                )
                yield Reject(where, "command", reason)
            elif path and locator and (audio := locator.find(path)):
                inventory.mark_listed(audio.name)
                assigned = {role: role for role in _ROLES if role in cells}
                yield manifests.to_reference(cells, assigned, audio, split, where)
            else:
                tried = locator.tried(path) if locator and path else "entry for it in wav.scp"
                yield Reject(
                    where,
                    "missing",
                    f"there is no {tried}. Mend wav.scp, or set audio_root (--audio-root).",
                )


def _is_command(path: str) -> bool:
    return path.endswith("|") or path.startswith("|")
