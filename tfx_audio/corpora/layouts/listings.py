"""Makes one corpus of several tables: one of everything, some by split, and lists of files."""

import collections
import contextlib
import marshal
import re
import sqlite3
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora import names, split_names
from tfx_audio.corpora.notes import Notes
from tfx_audio.corpora.references import Inputs, Reference, Reject
from tfx_audio.corpora.split_names import TEST, TRAIN, role
from tfx_audio.storage import scratch

TWO_SPLITS = "two-splits", "Listed in two splits, and kept out of train"


class Listing(NamedTuple):
    """One table. `read` takes the split to give the rows that name none."""

    name: str
    split: str | None
    read: Callable[[str | None], Inputs]


def table_split(name: str, folders: Sequence[str], *, among_others: bool) -> str | None:
    """Returns the split that a table's own name or folder gives."""
    named = split_names.in_file_name(_stem(name), among_others=among_others)
    return named or next(filter(split_names.is_split_name, reversed(folders)), None)


def safer_split(one: str | None, other: str | None) -> str | None:
    """Chooses for a clip that is listed in both, so that no test clip is trained or tuned on."""
    ranks = {TRAIN: 0, TEST: 2}
    return max(filter(None, (one, other)), key=lambda name: ranks.get(role(name), 1), default=None)


def joined(listings: Sequence[Listing], notes: Notes) -> Inputs:
    """Yields every table's clips. One with no split adds only features to clips others list."""
    listings = _told_apart(listings)
    general = [listing for listing in listings if not listing.split]
    if len(general) in (0, len(listings)):
        yield from _rows(listings, notes)
        return
    schema = (
        "CREATE TABLE clips (source, span, clip, taken); CREATE INDEX i ON clips (source, span)"
    )
    with contextlib.closing(scratch.database(schema)) as db:
        for item in _rows(general, notes):
            if isinstance(item, Reject):
                yield item
            else:
                row = item.source, _span(item), marshal.dumps(item.to_plain())
                db.execute("INSERT INTO clips VALUES (?, ?, ?, 0)", row)
        for item in _rows([listing for listing in listings if listing.split], notes):
            yield item if isinstance(item, Reject) else _take(db, item)
        for (blob,) in db.execute("SELECT clip FROM clips WHERE NOT taken ORDER BY rowid"):
            yield Reference.from_plain(marshal.loads(blob))


def with_splits_of(lists: Sequence[Listing], inputs: Inputs, notes: Notes) -> Inputs:
    """Gives clips the splits that lists of files name, and adds files that only those list."""
    if not lists:
        yield from inputs
        return
    schema = "CREATE TABLE files (source TEXT PRIMARY KEY, clip BLOB, taken)"
    with contextlib.closing(scratch.database(schema)) as db:

        def listed(clip: Reference, *, taken: bool) -> Reference:
            """Returns the clip with what the lists have said of its file so far."""
            found = db.execute("SELECT clip FROM files WHERE source = ?", [clip.source]).fetchone()
            if not found:
                return clip
            db.execute("UPDATE files SET taken = ? WHERE source = ?", (taken, clip.source))
            other = Reference.from_plain(marshal.loads(found[0]))
            roles = {role(split) for split in (clip.split, other.split) if split}
            # A list may hold out clips that are in a train folder, so the list wins.
            if (
                len(roles) > 1
                and TRAIN in roles
                and (clip.origin or role(clip.split or "") != TRAIN)
            ):
                notes.add(*TWO_SPLITS, clip.source)
            features = other.features | clip.features
            return clip._replace(split=safer_split(clip.split, other.split), features=features)

        for item in _rows(_told_apart(lists), notes):
            if isinstance(item, Reject):
                yield item
            else:
                row = item.source, marshal.dumps(listed(item, taken=False).to_plain())
                db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, 0)", row)
        # Lists of held-out files alone leave the rest to be trained on.
        rest = None if any(role(item.split or TRAIN) == TRAIN for item in lists) else TRAIN
        for item in inputs:
            if isinstance(item, Reject):
                db.execute("UPDATE files SET taken = 1 WHERE source = ?", [item.source])
                yield item
            else:
                clip = listed(item, taken=True)
                yield clip if clip.split or clip.origin else clip._replace(split=rest)
        for (blob,) in db.execute("SELECT clip FROM files WHERE NOT taken ORDER BY source"):
            yield Reference.from_plain(marshal.loads(blob))


def _take(db: sqlite3.Connection, clip: Reference) -> Reference:
    """Adds what a general table says of this clip, or of its whole file."""
    where = "WHERE source = ? AND span IN (?, '')"
    found = db.execute(f"SELECT clip FROM clips {where}", (clip.source, _span(clip))).fetchone()
    if not found:
        return clip
    db.execute(f"UPDATE clips SET taken = 1 {where}", (clip.source, _span(clip)))
    general = Reference.from_plain(marshal.loads(found[0]))
    return clip._replace(features=general.features | clip.features)


def _rows(listings: Sequence[Listing], notes: Notes) -> Inputs:
    """Yields the tables' rows. Of two tables that list a clip for one split, the first is used."""
    alike = collections.Counter(listing.split for listing in listings)
    schema = "CREATE TABLE clips (key PRIMARY KEY, id, name)"
    with contextlib.closing(scratch.database(schema)) as db:
        for listing in listings:
            if alike[listing.split] == 1:
                yield from listing.read(listing.split)
                continue
            for item in listing.read(listing.split):
                if isinstance(item, Reject):
                    yield item
                    continue
                key = f"{listing.split}:{_span(item)}:{item.source}"
                db.execute(
                    "INSERT OR IGNORE INTO clips VALUES (?, ?, ?)", (key, item.id, listing.name)
                )
                id_, other = db.execute(
                    "SELECT id, name FROM clips WHERE key = ?", [key]
                ).fetchone()
                # Tables in one folder are alternatives, as folds are, so neither has priority.
                if other != listing.name and names.folder(other) == names.folder(listing.name):
                    raise CorpusError(
                        f"The corpus has two manifests for the same split, {other} and "
                        f"{listing.name}, and both list {item.source}. Give one of them as the "
                        "source, move one away, or pass --layout folders."
                    )
                if other == listing.name or id_ != item.id:
                    yield item
                else:
                    message = "Skipped, as an earlier table lists the same clip"
                    notes.add("listed-again", message, f"{item.id} in {listing.name}")


def _told_apart(listings: Sequence[Listing]) -> list[Listing]:
    """Names the splits of dev_clean.json and dev_other.json in full. Shards stay one split."""
    words = collections.defaultdict[str, dict[str, split_names.SplitName]](dict)
    for listing in listings:
        stem = re.sub(r"[-_.]?\d+$", "", split_names.without_shard(_stem(listing.name)))
        found = split_names.parse(stem)
        if listing.split and found and found.role != TRAIN:
            words[_place(listing)][listing.name] = found
    named = []
    for listing in listings:
        rivals = words[_place(listing)]
        if listing.name in rivals and len(set(rivals.values())) > 1:
            shared = split_names.shared_words(rivals.values())
            named.append(listing._replace(split=rivals[listing.name].spelled(shared)))
        else:
            named.append(listing)
    return named


def _stem(name: str) -> str:
    return names.stem(names.without_gz(names.base(name)))


def _place(listing: Listing) -> str:
    return f"{names.folder(listing.name)}:{listing.split}"


def _span(clip: Reference) -> str:
    span = clip.start, clip.end, clip.channel
    return "" if span == (0, None, None) else repr(span)
