"""Finds a split for the catalog's clips that their layout gave none, once all have been seen."""

import functools
import marshal
import sqlite3
from collections.abc import Iterator

from tfx_audio.corpora import names, split_evidence, split_names
from tfx_audio.corpora.notes import Notes
from tfx_audio.corpora.options import CorpusOptions
from tfx_audio.corpora.path_splits import PathSplits
from tfx_audio.corpora.split_evidence import UNASSIGNED, SplitColumns
from tfx_audio.corpora.split_names import TRAIN, role
from tfx_audio.corpora.tables import cell_values


def folder_of(source: str, label: str) -> str:
    """Returns a clip's folder, without any part that is its label and so is no split."""
    folder = names.folder(source).lstrip("/")
    if label and label in folder:
        return "/".join(part * (part != label) for part in folder.split("/"))
    return folder


def complete(
    db: sqlite3.Connection, columns: SplitColumns, options: CorpusOptions, notes: Notes
) -> None:
    """Tries a column's values, then the folders. What is left never joins a train split."""
    db.create_function("cell", 2, _cell, deterministic=True)
    db.create_function("is_in_train", 1, lambda own: role(own or TRAIN) == TRAIN)
    db.create_function("is_held_out", 1, split_evidence.is_held_out)
    is_open = "split" not in (options.columns or {})
    if is_open and _any(db, "own IS NULL") and (column := columns.certain()):
        db.create_function("folder_name", 1, split_names.folder_name)
        db.execute("UPDATE clips SET own = folder_name(cell(clip, ?)) WHERE own IS NULL", [column])
        notes.columns[column] = "split"
    if is_open and _any(db, "own IS NULL AND folder != ''"):
        _from_folders(db, notes)
    _keep_out_of_train(db, notes)
    held = {name for features in (options.hold_out or {}).values() for name in features}
    for column in columns.suspects() if is_open else ():
        if column in held:
            continue
        if columns.is_flag(column):
            message = "They may mark a split, and were not used; see --hold-out test:COLUMN=VALUE"
            notes.add("split-flag", message, column)
        elif _any(db, "is_in_train(own) AND is_held_out(cell(clip, ?))", column):
            message = "They name another split for clips in train; see --columns split=COLUMN"
            notes.add("split-column", message, column)


def _cell(clip: bytes, column: str) -> str:
    return cell_values.as_text(marshal.loads(clip)[3].get(column)).strip()


def _any(db: sqlite3.Connection, where: str, *values: str) -> bool:
    return bool(db.execute(f"SELECT 1 FROM clips WHERE {where} LIMIT 1", values).fetchall())


def _from_folders(db: sqlite3.Connection, notes: Notes) -> None:
    db.execute(
        "CREATE TABLE folders AS SELECT DISTINCT folder FROM clips"
        " WHERE own IS NULL AND folder IS NOT NULL"
    )

    def paths() -> Iterator[list[str]]:
        return (folder.split("/")[:-1] for (folder,) in db.execute("SELECT * FROM folders"))

    splits = PathSplits(paths, has_labels=False)

    @functools.lru_cache(maxsize=1024)
    def split_of(folder: str) -> str | None:
        return split_names.folder_name(splits.divide(folder.split("/")[:-1])[0] or "")

    if any(splits.divide(folders)[0] for folders in paths()):
        db.create_function("split_of", 1, split_of)
        db.execute("UPDATE clips SET own = split_of(folder) WHERE own IS NULL AND folder != ''")
    splits.warn_of_unknown(notes)


def _keep_out_of_train(db: sqlite3.Connection, notes: Notes) -> None:
    owns = [own for (own,) in db.execute("SELECT DISTINCT own FROM clips")]
    if None not in owns or len(owns) == 1:
        return
    has_train = any(role(own) == TRAIN for own in owns if own)
    is_labelled = _any(db, "labelled")
    fix = "give them one with a split column, --name-pattern or --hold-out"
    query = "SELECT origin, min(id), max(labelled) FROM clips WHERE own IS NULL GROUP BY 1"
    for origin, id_, has_label in db.execute(query + " LIMIT 1000").fetchall():
        if not has_train:
            message = f"Put in train, as they have no split though others do; {fix}"
            notes.add("no-split", message, origin.strip("/") or id_)
        elif has_label or not is_labelled or split_evidence.split_named_for(origin) != UNASSIGNED:
            message = f"Given a split of their own, as they have none though train exists; {fix}"
            name = split_evidence.split_named_for(origin)
            notes.add("own-split", message, f"{origin.strip('/') or id_} as {name}")
    if has_train:
        db.create_function("named_for", 1, split_evidence.split_named_for)
        # A stray file with no label stays as it is, to be rejected for that.
        db.execute(
            "UPDATE clips SET own = named_for(origin)"
            " WHERE own IS NULL AND (labelled OR NOT ? OR named_for(origin) != ?)",
            (is_labelled, UNASSIGNED),
        )
