"""Descriptions of clips, kept apart from their samples."""

from typing import Any, NamedTuple

# How to get at a file's bytes.
FILE, TAR, ZIP, STREAM, PARQUET = "file", "tar", "zip", "stream", "parquet"


class Place(NamedTuple):
    """Where a file's bytes are.

    Attributes:
        path: The file itself, or the archive or table that holds it.
        stamp: When `path` last changed.
        kind: FILE, or what `path` is. STREAM is a compressed tar, which cannot seek.
        offset: Where in an archive the member starts, or its row in a table.
        detail: What else that kind needs to open it.
    """

    path: str
    size: int
    stamp: int
    kind: str = FILE
    offset: int = 0
    detail: Any = None


class Reference(NamedTuple):
    """One input: a recording, or the stretch of one from `start` to `end` seconds."""

    id: str
    source: str
    place: Place
    features: dict[str, Any]
    split: str | None = None
    start: float = 0.0
    end: float | None = None

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Reference":
        return cls(fields[0], fields[1], Place(*fields[2]), *fields[3:])


class Reject(NamedTuple):
    """An input that was left out. `cause` is a fixed word; `reason` is a sentence."""

    source: str
    cause: str
    reason: str


class Notes:
    """Counts warnings by kind, and keeps the first few names of each."""

    _NAMES_KEPT = 5

    def __init__(self) -> None:
        self._by_kind: dict[str, dict[str, Any]] = {}

    def add(self, kind: str, message: str, name: str) -> None:
        self.merge([{"kind": kind, "message": message, "count": 1, "ids": [name]}])

    def merge(self, notes: list[dict[str, Any]]) -> None:
        for note in notes:
            known = self._by_kind.setdefault(note["kind"], note | {"count": 0, "ids": []})
            known["count"] += note["count"]
            known["ids"] = (known["ids"] + note["ids"])[: self._NAMES_KEPT]

    def to_json(self) -> list[dict[str, Any]]:
        return list(self._by_kind.values())
