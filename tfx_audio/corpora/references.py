"""Descriptions of clips, kept apart from their samples."""

from typing import Any, NamedTuple

from tfx_audio.storage.locations import FileLocation


class Reference(NamedTuple):
    """One input: a recording, or the stretch of one from `start` to `end` seconds."""

    id: str
    source: str
    place: FileLocation
    features: dict[str, Any]
    split: str | None = None
    start: float = 0.0
    end: float | None = None

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Reference":
        return cls(fields[0], fields[1], FileLocation(*fields[2]), *fields[3:])


class Reject(NamedTuple):
    """An input that was left out. `cause` is a fixed word; `reason` is a sentence."""

    source: str
    cause: str
    reason: str


class Warnings:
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
