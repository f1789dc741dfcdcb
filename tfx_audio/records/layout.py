"""Where a dataset keeps what, and its description in dataset.json."""

import dataclasses
import struct
from typing import Any

import numpy as np

from tfx_audio.common.errors import DatasetError, OptionError
from tfx_audio.records.tfrecord import damaged
from tfx_audio.storage import files

FORMAT = "tfx_audio"
FORMAT_VERSION = 1

DESCRIPTION = "dataset.json"
REJECTS = "rejects.jsonl"
INDEX = "index"
STAGING = ".staging"
INGEST_STATE = "state.json"
SPLIT_PREFIX = "Split-"

# `crc` repeats the record's checksum, so a wrong entry cannot lead to another valid record.
# `frames` is the clip's length in samples, or the first axis of a written row's largest array.
INDEX_ENTRY = struct.Struct("<QIIIIf")
INDEX_DTYPE = np.dtype(
    [("offset", "<u8"), ("length", "<u4"), ("shard", "<u4"), ("crc", "<u4"), ("frames", "<u4"),
     ("seconds", "<f4")]
)  # fmt: skip


def split_folder(root: str, split: str) -> str:
    return files.join(root, SPLIT_PREFIX + split)


def index_path(root: str, split: str) -> str:
    return files.join(root, INDEX, f"{split}.npy")


def file_names(description: dict[str, Any]) -> list[str]:
    """Lists the files that a description vouches for, relative to the dataset's folder."""
    names = [REJECTS] if description["made_by"] == "ingest" else []
    for name, split in description["splits"].items():
        names += [f"{SPLIT_PREFIX}{name}/{shard['name']}" for shard in split["shards"]]
        names.append(f"{INDEX}/{name}.npy")
    return names


def staged_names(root: str, description: dict[str, Any]) -> list[str]:
    return [n for n in file_names(description) if files.stat(files.join(root, STAGING, n))]


def is_dataset(root: str) -> bool:
    """Says whether `root` holds a finished dataset of any format version."""
    path = files.join(root, DESCRIPTION)
    if files.stat(path) is None:
        return False
    with files.open_read(path) as file:
        return f'"format":"{FORMAT}"'.encode() in b"".join(file.read(256).split())


def new_description(**fields: Any) -> dict[str, Any]:
    return {"format": FORMAT, "format_version": FORMAT_VERSION, **fields}


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A finished dataset: its folder, and the content of its dataset.json."""

    root: str
    description: dict[str, Any]
    staged: frozenset[str] = frozenset()

    @classmethod
    def open(cls, path: files.Path) -> "Dataset":
        root = files.absolute(path)
        try:
            description = files.read_json(files.join(root, DESCRIPTION))
        except ValueError as error:
            raise DatasetError(
                f"{root}/{DESCRIPTION} is damaged ({error}). Restore it from a copy, or write the "
                "dataset again."
            ) from None
        if description is None and STAGING in files.children(root):
            if moving := files.read_json(files.join(root, STAGING, DESCRIPTION)):
                return cls(root, moving, frozenset(staged_names(root, moving)))
            raise DatasetError(
                f"{root} is unfinished. Run the command that was writing it again to finish it."
            )
        if not isinstance(description, dict) or description.get("format") != FORMAT:
            raise DatasetError(
                f"{root} is not a dataset: it has no {DESCRIPTION} of ours. Give a folder that "
                "`ingest` or `write` made."
            )
        if description["format_version"] > FORMAT_VERSION:
            raise DatasetError(
                f"{root} has format version {description['format_version']}, and this tfx_audio "
                f"reads up to version {FORMAT_VERSION}. Upgrade tfx_audio."
            )
        return cls(root, description)

    @property
    def splits(self) -> dict[str, dict[str, Any]]:
        return dict(self.description["splits"])

    def split(self, name: str) -> dict[str, Any]:
        if name not in self.splits:
            raise OptionError(
                f"{self.root} has no split {name!r}; choose from "
                f"{', '.join(map(repr, self.splits))}."
            )
        return self.splits[name]

    def shard_paths(self, split: str) -> list[str]:
        return [
            self.path(f"{SPLIT_PREFIX}{split}/{s['name']}") for s in self.split(split)["shards"]
        ]

    def path(self, name: str) -> str:
        return files.join(self.root, *[STAGING] * (name in self.staged), name)

    def check_shards(self, split: str) -> None:
        """Raises if a shard is missing or has changed in size."""
        for path, shard in zip(self.shard_paths(split), self.split(split)["shards"], strict=True):
            found = files.stat(path)
            if found is None:
                raise damaged(path, "the shard is missing")
            if found.size != shard["bytes"]:
                raise damaged(path, f"the shard has {found.size:,} bytes, not {shard['bytes']:,}")


def scalar_feature(dtype: str) -> dict[str, Any]:
    """Describes a feature that holds one number or one text."""
    return {"kind": "scalar", "dtype": dtype, "shape": [], "largest": []}


def widen(known: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """Returns a feature's description that covers two of the same dtype and rank."""
    return known | {
        "shape": [
            a if a == b else None for a, b in zip(known["shape"], other["shape"], strict=True)
        ],
        "largest": list(map(max, known["largest"], other["largest"])),
    }


class Labels:
    """Collects a split's distinct labels, so that readers can number them without a pass."""

    _MOST = 10_000

    def __init__(self) -> None:
        self._seen: set[str] | None = set()

    def add(self, label: object) -> None:
        if self._seen is not None and isinstance(label, str):
            self._seen.add(str(label))
            if len(self._seen) > self._MOST:
                self._seen = None

    def merge(self, labels: list[str] | None) -> None:
        if labels is None:
            self._seen = None
        for label in labels or ():
            self.add(label)

    def to_json(self) -> list[str] | None:
        """Returns the labels, sorted; None if there are too many to list."""
        return None if self._seen is None else sorted(self._seen)
