"""Applies a split policy to the catalog's clips.

For each of the corpus's own splits, `whole` has the policy's split for all of it, if any, and
`needs_label` says whether a clip there must have a label.
"""

import contextlib
import marshal
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfx_audio.corpora.opener import Opener
from tfx_audio.corpora.options import CorpusOptions
from tfx_audio.corpora.splits import SplitPolicy
from tfx_audio.records.warnings import Warnings
from tfx_audio.storage.files import Storage
from tfx_audio.storage.locations import FileLocation

# For a file whose header gives no length.
_TYPICAL_BYTES_A_SECOND = 16_000


def define_assign(
    db: sqlite3.Connection,
    policy: SplitPolicy,
    options: CorpusOptions,
    whole: Mapping[str | None, str | None],
    notes: Warnings,
) -> None:
    """Gives SQL the function assign(own, fixed, key)."""
    held = {name: policy.held(name) for name in options.hold_out or ()}
    for own in sorted(filter(None, whole)):
        if (options.splits or options.folds) and not whole[own]:
            notes.add("resplit", "The corpus's own splits were assigned anew", own)

    def assign(own: str | None, fixed: Any, key: str | None) -> str:
        return held.get(fixed, fixed) or whole[own] or policy.by_key(key or "")

    db.create_function("assign", 3, assign, deterministic=True)


def settle(
    db: sqlite3.Connection,
    policy: SplitPolicy,
    storage: Storage,
    whole: Mapping[str | None, str | None],
    needs_label: Mapping[str | None, bool],
    notes: Warnings,
) -> None:
    """Passes the clips that have no fixed split to the policy, before it assigns them."""
    if all(whole.values()):
        return
    query = "SELECT own, key, labelled, clip FROM clips WHERE fixed IS NULL AND key IS NOT NULL"
    # In stored order, since going back in a compressed archive is slow.
    rows = db.execute(query + " ORDER BY sequence, offset, rowid" * policy.needs_seconds)
    with contextlib.closing(rows), contextlib.closing(Opener(storage)) as opener:
        kept = (
            (key, clip)
            for own, key, has_label, clip in rows
            if not whole[own] and (has_label or not needs_label[own])
        )
        clips = _with_seconds(kept, opener) if policy.needs_seconds else ((k, 0.0) for k, _ in kept)
        policy.settle(clips, {split for own, split in whole.items() if own and split}, notes)


def _with_seconds(
    clips: Iterable[tuple[str, bytes]], opener: Opener
) -> Iterator[tuple[str, float]]:
    last, header = None, None
    for key, clip in clips:
        _, source, place, _, start, end, _, in_samples = marshal.loads(clip)
        if place != last and (end is None or in_samples):
            last, header = place, opener.header(source, FileLocation(*place))
        rate = header.rate if header and in_samples else 1
        length = header.seconds if header else place[1] / _TYPICAL_BYTES_A_SECOND
        yield key, max(0.0, (length if end is None else end / rate) - start / rate)
