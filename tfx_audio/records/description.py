"""What dataset.json says."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from tfx_audio.records.warnings import DatasetWarning

FORMAT = "tfx_audio"
FORMAT_VERSION = 1
_MOST_LABELS = 10_000


@dataclasses.dataclass(frozen=True)
class Feature:
    """None in `shape` marks an axis that varies, and `largest` has each axis at its longest."""

    kind: Literal["scalar", "array", "audio"]
    dtype: str
    shape: tuple[int | None, ...] = ()
    largest: tuple[int, ...] = ()
    encoding: str | None = None

    def is_like(self, other: "Feature") -> bool:
        return (self.dtype, len(self.shape)) == (other.dtype, len(other.shape))

    def widened(self, other: "Feature") -> "Feature":
        """Returns a description that covers a like feature too."""
        shape = tuple(a if a == b else None for a, b in zip(self.shape, other.shape, strict=True))
        largest = tuple(map(max, self.largest, other.largest))
        return dataclasses.replace(self, shape=shape, largest=largest)


@dataclasses.dataclass(frozen=True)
class Shard:
    name: str
    records: int
    bytes: int


@dataclasses.dataclass(kw_only=True)
class Contents:
    """What some records hold.

    Attributes:
        labels: The values of `label`, so that readers can number them without a pass; None if
            there are too many to list.
        sample_rates, channels: Those that the audio is stored at.
    """

    features: dict[str, Feature] = dataclasses.field(default_factory=dict)
    labels: set[str] | None = dataclasses.field(default_factory=set)
    sample_rates: set[int] = dataclasses.field(default_factory=set)
    channels: set[int] = dataclasses.field(default_factory=set)

    def add_labels(self, labels: Iterable[object] | None) -> None:
        if labels is not None and self.labels is not None:
            self.labels.update(str(label) for label in labels if isinstance(label, str))
        if labels is None or len(self.labels or ()) > _MOST_LABELS:
            self.labels = None

    def merge(self, others: Iterable["Contents"]) -> None:
        for other in others:
            for name, feature in other.features.items():
                self.features[name] = self.features.get(name, feature).widened(feature)
            self.add_labels(other.labels)
            self.sample_rates |= other.sample_rates
            self.channels |= other.channels


@dataclasses.dataclass(kw_only=True)
class Split(Contents):
    records: int
    seconds: float
    index_crc32c: int
    shards: Sequence[Shard]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Description:
    """`write` leaves out the fields that have defaults. `Summary` explains most of them."""

    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    made_by: Literal["ingest", "write"]
    fingerprint: str = ""
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    decoders: dict[str, str] = dataclasses.field(default_factory=dict)
    found: str = ""
    rejected_by_cause: dict[str, int] = dataclasses.field(default_factory=dict)
    changed: dict[str, int] = dataclasses.field(default_factory=dict)
    warnings: Sequence[DatasetWarning] = ()
    splits: dict[str, Split]
