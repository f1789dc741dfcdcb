"""Random access to the records of one or more datasets."""

import bisect
import html
import itertools
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np

from tfx_audio.common import files
from tfx_audio.common.errors import DatasetError, OptionError
from tfx_audio.records import layout, rows
from tfx_audio.records.split import SplitReader


class Records:
    """The records of a split: `len(records)`, and `records[i]` as a dict.

    Every read is checked against the record's checksum. The index stays on disk, and a process
    keeps a bounded number of shards open. An instance can be shared by threads, forked and
    pickled, so it is a Grain source and a PyTorch map-style dataset as it stands.

    Args:
        dataset: A folder that `ingest` or `write` made, or a list of them to read end to end.
        split: Which split to read.
        columns: The features to return; all of them by default.
    """

    def __init__(
        self,
        dataset: files.Path | Sequence[files.Path],
        *,
        split: str = "train",
        columns: Sequence[str] | None = None,
    ) -> None:
        paths = [dataset] if isinstance(dataset, str | os.PathLike) else list(dataset)
        if not paths:
            raise OptionError("The list of datasets is empty; give at least one folder.")
        self._split = split
        self._readers = [SplitReader(layout.Dataset.open(path), split) for path in paths]
        self._starts = [0, *itertools.accumulate(reader.count for reader in self._readers)]
        self._columns = None if columns is None else _names(columns)
        self._features = _common_features(self._readers, self._columns)

    @property
    def features(self) -> dict[str, dict[str, Any]]:
        """Each feature's `dtype` and `shape`, where None marks an axis that varies."""
        return {
            name: {"dtype": feature["dtype"], "shape": tuple(feature["shape"])}
            for name, feature in self._features.items()
        }

    @property
    def sample_rates(self) -> list[int]:
        """The rates that the audio is stored at."""
        return sorted(
            {rate for r in self._readers for rate in r.dataset.split(r.split)["sample_rates"]}
        )

    def classes(self, feature: str = "label") -> list[str]:
        """Returns the values of a text feature, sorted. `from_records` numbers labels so.

        They are gathered from every split, so that the splits agree, and leave out empty text.
        A dataset lists up to 10,000 values of `label`; anything else costs a pass over it.
        """
        found: set[str] = set()
        for dataset in (reader.dataset for reader in self._readers):
            for name, split in dataset.splits.items():
                if split["features"].get(feature, {}).get("dtype") != "string":
                    continue
                if (
                    feature == "label"
                    and split["labels"]
                    and split["features"][feature]["kind"] == "scalar"
                ):
                    found.update(split["labels"])
                    continue
                for record in SplitReader(dataset, name):
                    value = rows.decode(record, [feature])[feature]
                    found.update(value if isinstance(value, list) else [value])
        if not found - {""}:
            raise OptionError(f"{self!r} has no text in a feature {feature!r}.")
        return sorted(found - {""})

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, index: SupportsIndex) -> rows.Row: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int]) -> list[rows.Row]: ...
    def __getitem__(self, index: Any) -> rows.Row | list[rows.Row]:
        """Returns one record, or a list of them for a slice or a sequence of indices."""
        if type(index) is not int:
            if isinstance(index, slice):
                return self.__getitems__(range(*index.indices(len(self))))
            if np.ndim(index):
                return self.__getitems__(index)
            index = operator.index(index)
        return rows.decode(self._read(index), self._columns)

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[rows.Row]:
        """Returns several records. PyTorch's DataLoader calls this for a batch."""
        return [self[operator.index(index)] for index in indices]

    def __iter__(self) -> Iterator[rows.Row]:
        """Yields the records in order. This works on gzip shards too."""
        for reader in self._readers:
            for record in reader:
                yield rows.decode(record, self._columns)

    def __repr__(self) -> str:
        # Grain stores this in its checkpoints, so it holds nothing that varies between runs.
        roots = [reader.dataset.root for reader in self._readers]
        columns = "" if self._columns is None else f", columns={list(self._columns)!r}"
        return f"Records({roots if roots[1:] else roots[0]!r}, split={self._split!r}{columns})"

    def _repr_html_(self) -> str:
        lines = "".join(
            f"<tr><td>{html.escape(name)}</td><td>{html.escape(feature['dtype'])}</td>"
            f"<td>{html.escape(str(list(feature['shape'])))}</td></tr>"
            for name, feature in self._features.items()
        )
        return (
            f"<p><code>{html.escape(repr(self))}</code>: {len(self):,} records</p>"
            f"<table><tr><th>feature</th><th>dtype</th><th>shape</th></tr>{lines}</table>"
        )

    def _read(self, index: int) -> memoryview:
        """Returns a record's checked bytes."""
        reader, number = self._locate(index)
        return reader.read(number)

    def _frames(self, index: int) -> int:
        """Returns the length of a record's audio, from the index."""
        reader, number = self._locate(index)
        return reader.entry(number)[4]

    def _locate(self, index: int) -> tuple[SplitReader, int]:
        starts = self._starts
        if 0 <= index < starts[1]:
            return self._readers[0], index
        place = index + starts[-1] if index < 0 else index
        if not 0 <= place < starts[-1]:
            raise IndexError(f"Record {index:,} is out of range: there are {starts[-1]:,}.")
        which = bisect.bisect_right(starts, place) - 1
        return self._readers[which], place - starts[which]


def _names(columns: Sequence[str]) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns)


def _common_features(
    readers: Sequence[SplitReader], columns: Sequence[str] | None
) -> dict[str, dict[str, Any]]:
    """Returns the chosen features, with shapes that cover every dataset."""
    merged: dict[str, dict[str, Any]] = {}
    everything = dict.fromkeys(name for reader in readers for name in reader.features)
    for name in everything if columns is None else columns:
        for reader in readers:
            feature = reader.features.get(name)
            if feature is None:
                raise OptionError(
                    f"{reader.dataset.root} has no feature {name!r}. Choose columns from "
                    f"{', '.join(reader.features)}."
                )
            known = merged.setdefault(name, feature)
            if (known["dtype"], len(known["shape"])) != (feature["dtype"], len(feature["shape"])):
                raise DatasetError(
                    f"Feature {name!r} is {feature['dtype']} {feature['shape']} in "
                    f"{reader.dataset.root} but {known['dtype']} {known['shape']} in "
                    f"{readers[0].dataset.root}. Leave it out with columns."
                )
            merged[name] = layout.widen(known, feature)
    return merged
