"""What the launcher and the workers share, through the staging folder."""

import dataclasses
from typing import Any

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora.references import Reject
from tfx_audio.records import layout
from tfx_audio.storage import files
from tfx_audio.storage.locations import FileLocation


@dataclasses.dataclass
class Job:
    """All that a worker needs besides a bundle's number and fingerprint.

    Attributes:
        options: IngestOptions as JSON.
        journal: A folder in which workers on the launcher's machine say what they are doing.
        excluded: Files that crashed or hung a decoder, by `place_key`, with a cause and a reason.
    """

    staging: str
    options: dict[str, Any]
    journal: str | None = None
    excluded: dict[str, list[str]] = dataclasses.field(default_factory=dict)


def place_key(place: FileLocation) -> str:
    return f"{place.offset}:{place.size}:{place.stamp}:{place.path!a}"


def references_path(staging: str, number: int) -> str:
    return files.join(staging, "references", f"{number:05d}.jsonl")


def rejects_path(staging: str, number: int) -> str:
    return files.join(staging, "rejects", f"{number:05d}.jsonl")


def markers_folder(staging: str) -> str:
    return files.join(staging, "committed")


def marker_path(staging: str, number: int) -> str:
    return files.join(markers_folder(staging), f"{number:05d}.json")


def read_marker(staging: str, number: int, fingerprint: str) -> dict[str, Any] | None:
    """Returns what a bundle committed, if it did so for these inputs."""
    try:
        marker: dict[str, Any] | None = files.read_json(marker_path(staging, number))
    except ValueError:
        return None
    return marker if marker and marker["fingerprint"] == fingerprint else None


def is_intact(staging: str, marker: dict[str, Any]) -> bool:
    """Says whether a marker's shards are all there. A power cut can lose what it vouches for."""
    for split, part in marker["parts"].items():
        for shard in part["shards"]:
            found = files.stat(files.join(layout.split_folder(staging, split), shard["name"]))
            if found is None or found.size != shard["bytes"]:
                return False
    return True


def strict_error(reject: Reject) -> CorpusError:
    return CorpusError(
        f"{reject.source}: {reject.reason.removesuffix('.')}, or leave out strict (--strict) to "
        "skip it."
    )
