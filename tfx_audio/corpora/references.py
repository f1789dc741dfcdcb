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
