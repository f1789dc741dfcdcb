"""Finds a split for the catalog's clips that their layout gave none, once all have been seen."""

import functools
import marshal
import sqlite3
from collections.abc import Iterator

from tfx_audio.common.errors import CorpusError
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
    """Tries the folders, then a column's values. What is left never joins a train split."""
    db.create_function("cell", 2, _cell, deterministic=True)
    db.create_function("is_in_train", 1, lambda own: role(own or TRAIN) == TRAIN)
    db.create_function("is_held_out", 1, split_evidence.is_held_out)
    is_open = "split" not in (options.columns or {})
    if is_open and _any(db, "own IS NULL AND folder != ''"):
        _from_folders(db, notes)
    certain = columns.certain() if is_open and _any(db, "own IS NULL") else []
    if len(certain) == 1:
        db.create_function("named", 1, lambda v: split_names.folder_name(split_names.usual_name(v)))
        db.execute("UPDATE clips SET own = named(cell(clip, ?)) WHERE own IS NULL", certain)
        notes.columns[certain[0]] = "split"
    elif certain and not (options.splits or options.folds or options.hold_out):
        raise CorpusError(
            f"The columns {', '.join(certain)} all hold splits' names. Choose one with columns "
            f"(--columns split={certain[0]}), or none with --columns split=."
        )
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
    splits.warn(notes)


def _keep_out_of_train(db: sqlite3.Connection, notes: Notes) -> None:
    owns = [own for (own,) in db.execute("SELECT DISTINCT own FROM clips")]
    if None not in owns or len(owns) == 1:
        return
    has_train = any(role(own) == TRAIN for own in owns if own)
    fix = "give them one with a split column, --name-pattern or --hold-out"
    is_labelled, named = _any(db, "labelled"), dict[str, str]()
    for origin, id_, has_label, is_divided in db.execute(
        "SELECT origin, min(CASE WHEN own IS NULL THEN id END), max(labelled AND own IS NULL),"
        " count(own) FROM clips GROUP BY 1 HAVING count(own) < count(*) LIMIT 1000"
    ).fetchall():
        shown = id_ if is_divided else origin.strip("/") or id_
        name = named[origin] = UNASSIGNED if is_divided else split_evidence.split_named_for(origin)
        if not has_train:
            notes.add("no-split", f"Put in train, having no split though others do; {fix}", shown)
        elif has_label or not is_labelled or name != UNASSIGNED:
            message = f"Given a split of their own, having none though train exists; {fix}"
            notes.add("own-split", message, f"{shown} as {name}")
    if has_train:
        db.create_function("named_for", 1, lambda origin: named.get(origin, UNASSIGNED))
        # A stray file with no label stays as it is, to be rejected for that.
        db.execute(
            "UPDATE clips SET own = named_for(origin)"
            " WHERE own IS NULL AND (labelled OR NOT ? OR named_for(origin) != ?)",
            (is_labelled, UNASSIGNED),
        )
