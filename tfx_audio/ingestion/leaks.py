"""Finds records whose audio is in another split too."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfx_audio.storage import scratch

COLUMNS = ("id", "digest", "peak", "source", "channel", "offset", "num_samples", "sample_rate")
_ROWS_AT_ONCE = 500

Row = Mapping[str, Any]


class KnownAudio:
    """Records, kept on disk, to compare others with.

    Audio is the same if its samples are, or if it is mostly the same stretch of one recording.
    Digital silence is the same everywhere and teaches nothing, so it never counts.
    """

    def __init__(self) -> None:
        self._db = scratch.database(
            "CREATE TABLE known (digest, source, start, end, id);"
            "CREATE INDEX by_digest ON known (digest);"
            "CREATE INDEX by_source ON known (source, start)"
        )
        self._longest = 0.0

    def close(self) -> None:
        self._db.close()

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row.get("digest") and row.get("peak"):
                source, start, end = _stretch(row)
                self._longest = max(self._longest, end - start)
                values = row["digest"], source, start, end, row.get("id") or "another"
                self._db.execute("INSERT INTO known VALUES (?, ?, ?, ?, ?)", values)

    def with_duplicates(self, rows: Iterable[Row]) -> Iterator[tuple[Row, str | None]]:
        """Yields each row, with the id of a known record that has its audio if there is one."""
        remaining = iter(rows)
        while batch := list(itertools.islice(remaining, _ROWS_AT_ONCE)):
            digests = self._lookup("digest", [row.get("digest") for row in batch])
            sources = self._lookup("source", [_source(row) for row in batch])
            for row in batch:
                duplicate = digests.get(row.get("digest"))
                if duplicate is None and _source(row) in sources and row.get("peak"):
                    duplicate = self._overlapping(row)
                yield row, duplicate

    def _lookup(self, column: str, values: list[Any]) -> dict[Any, str]:
        query = f"SELECT id FROM known WHERE {column} = column1 LIMIT 1"
        listed = ", ".join(["(?)"] * len(values))
        found = self._db.execute(f"SELECT column1, ({query}) FROM (VALUES {listed})", values)
        return {value: str(id_) for value, id_ in found if id_ is not None}

    def _overlapping(self, row: Row) -> str | None:
        source, start, end = _stretch(row)
        found = self._db.execute(
            "SELECT id FROM known WHERE source = :source AND start BETWEEN :earliest AND :end"
            " AND 2 * (min(end, :end) - max(start, :start)) >= min(end - start, :end - :start)",
            {"source": source, "earliest": start - self._longest, "start": start, "end": end},
        ).fetchone()
        return found and str(found[0])


def _source(row: Row) -> str:
    return f"{row.get('source')}\n{row.get('channel')}"


def _stretch(row: Row) -> tuple[str, float, float]:
    if not {"source", "offset", "num_samples", "sample_rate"} <= row.keys():
        return "", 0.0, 0.0
    start = row["offset"] / row["sample_rate"]
    return _source(row), start, start + row["num_samples"] / row["sample_rate"]
