"""The clips to deal, joined into groups in a database on disk."""

import itertools
from collections.abc import Iterable

from tfx_audio.ingestion.splitting.groups import FILE, Clip
from tfx_audio.records.description import MOST_LABELS
from tfx_audio.storage import scratch

_CLIPS_AT_ONCE = 1000
_SCHEMA = """
CREATE TABLE units (unit TEXT PRIMARY KEY, clips, seconds, name TEXT) WITHOUT ROWID;
CREATE TABLE ties (unit TEXT, tie TEXT, PRIMARY KEY (unit, tie)) WITHOUT ROWID;
CREATE TABLE unit_labels (unit TEXT, label TEXT, PRIMARY KEY (unit, label)) WITHOUT ROWID;
CREATE TABLE groups (name TEXT PRIMARY KEY, clips, seconds, point, split) WITHOUT ROWID;
CREATE TABLE labels (name TEXT, label TEXT, PRIMARY KEY (name, label)) WITHOUT ROWID;
CREATE TABLE least (tie TEXT PRIMARY KEY, name TEXT) WITHOUT ROWID;
"""


class Pool:
    """After `join`, the table `groups` has a row for each group, and `labels` has their labels.

    Attributes:
        kinds: The kinds of tie that the clips have.
        recordings_a_label: The mean number of recordings with one label; all, if none has any.
    """

    def __init__(self, clips: Iterable[Clip]) -> None:
        self.db = db = scratch.database(_SCHEMA)
        remaining = iter(clips)
        while some := list(itertools.islice(remaining, _CLIPS_AT_ONCE)):
            db.executemany(
                f"INSERT INTO units VALUES (?1, 1, ?2, '{FILE}' || ?1) ON CONFLICT (unit)"
                " DO UPDATE SET clips = clips + 1, seconds = seconds + excluded.seconds",
                [(clip.unit, clip.seconds) for clip in some],
            )
            for table, field in (("ties", "ties"), ("unit_labels", "labels")):
                rows = [(clip.unit, value) for clip in some for value in getattr(clip, field)]
                db.executemany(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", rows)
        self.kinds = {kind for (kind,) in db.execute("SELECT DISTINCT substr(tie, 1, 1) FROM ties")}
        units, self.clips = db.execute("SELECT count(*), total(clips) FROM units").fetchone()
        query = "SELECT count(*), count(DISTINCT label) FROM unit_labels"
        labelled, labels = db.execute(query).fetchone()
        # Values that never recur, or are countless, are captions or ids and not classes.
        if labelled == labels or labels > MOST_LABELS:
            db.execute("DELETE FROM unit_labels")
        self.recordings_a_label = labelled / labels if 0 < labels < labelled else units
        self._is_joined = False

    def join(self, kinds: Iterable[str]) -> int:
        """Groups the units that share ties of these kinds, however far. Returns how many groups."""
        db, wanted = self.db, f"instr('{''.join(kinds)}', substr(tie, 1, 1))"
        if self._is_joined or self.kinds & {*kinds}:
            db.execute(
                f"UPDATE units SET name = coalesce((SELECT min(tie) FROM ties WHERE {wanted}"
                f" AND ties.unit = units.unit), '{FILE}' || unit)"
            )
        self._is_joined = bool(self.kinds & {*kinds})
        # A group takes the least name in it, which spreads through the ties a step at a time.
        while self._is_joined:
            db.execute("DELETE FROM least")
            db.execute(
                "INSERT INTO least SELECT tie, min(name) FROM ties JOIN units USING (unit)"
                f" WHERE {wanted} GROUP BY tie"
            )
            # A name is a tie itself, so following it too crosses a long chain in few steps.
            nearest = (
                "(SELECT min(coalesce(onward.name, least.name)) FROM ties JOIN least USING (tie)"
                " LEFT JOIN least AS onward ON onward.tie = least.name"
                " WHERE ties.unit = units.unit)"
            )
            if not db.execute(f"UPDATE units SET name = {nearest} WHERE name > {nearest}").rowcount:
                break
        db.executescript("""
            DELETE FROM groups; DELETE FROM labels;
            INSERT INTO groups SELECT name, sum(clips), sum(seconds), 0, '' FROM units GROUP BY 1;
            INSERT OR IGNORE INTO labels SELECT name, label FROM unit_labels JOIN units USING (unit)
        """)
        return int(db.execute("SELECT count(*) FROM groups").fetchone()[0])

    def follows_labels(self) -> bool:
        """Says whether most labels have one group alone, as when the speaker is the label."""
        query = "SELECT avg(n = 1) FROM (SELECT count(*) AS n FROM labels GROUP BY label)"
        return bool((self.db.execute(query).fetchone()[0] or 0) >= 0.5)

    def split_of(self, unit: str) -> str | None:
        query = "SELECT split FROM units JOIN groups USING (name) WHERE unit = ?"
        found = self.db.execute(query, [unit]).fetchone()
        return found and str(found[0])
