"""One split of several datasets, read end to end. `Records` is its public face."""

import bisect
import itertools
import os
from collections.abc import Sequence

from tfx_audio.common.errors import DatasetError, OptionError
from tfx_audio.records import layout
from tfx_audio.records.description import Feature
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage


class JoinedSplit:
    """Numbers the records of the datasets as one sequence.

    Attributes:
        columns: The features that were asked for; None for all of them.
        features: Describes those, with shapes that cover every dataset.
    """

    def __init__(
        self,
        dataset: files.Path | Sequence[files.Path],
        split: str,
        columns: Sequence[str] | None,
        storage: Storage | None = None,
    ) -> None:
        paths = [dataset] if isinstance(dataset, str | os.PathLike) else list(dataset)
        if not paths:
            raise OptionError("The list of datasets is empty; give at least one folder.")
        self.split = split
        self.readers = [SplitReader(layout.Dataset.open(path, storage), split) for path in paths]
        self._starts = [0, *itertools.accumulate(reader.count for reader in self.readers)]
        self.count = self._starts[-1]
        self.columns = None if columns is None else _names(columns)
        self.features = common_features(self.readers, self.columns)

    @property
    def roots(self) -> list[str]:
        return [reader.dataset.root for reader in self.readers]

    @property
    def sample_rates(self) -> list[int]:
        return sorted(
            {rate for r in self.readers for rate in r.dataset.split(r.split).sample_rates}
        )

    def classes(self, feature: str) -> list[str]:
        found: set[str] = set()
        for dataset in (reader.dataset for reader in self.readers):
            for name, split in dataset.splits.items():
                described = split.features.get(feature)
                if described is None or described.dtype != "string":
                    continue
                if feature == "label" and split.labels and described.kind == "scalar":
                    found.update(split.labels)
                    continue
                for row in SplitReader(dataset, name).small_features([feature]):
                    value = row[feature]
                    found.update(value if isinstance(value, list) else [value])
        if not found - {""}:
            raise OptionError(f"{', '.join(self.roots)} has no text in a feature {feature!r}.")
        return sorted(found - {""})

    def locate(self, index: int) -> tuple[SplitReader, int]:
        """Returns the reader that has a record, and the record's number there."""
        starts = self._starts
        if 0 <= index < starts[1]:
            return self.readers[0], index
        place = index + self.count if index < 0 else index
        if not 0 <= place < self.count:
            raise IndexError(f"Record {index:,} is out of range: there are {self.count:,}.")
        which = bisect.bisect_right(starts, place) - 1
        return self.readers[which], place - starts[which]


def _names(columns: Sequence[str]) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns)


def common_features(
    readers: Sequence[SplitReader], columns: Sequence[str] | None
) -> dict[str, Feature]:
    """Returns the chosen features, with shapes that cover every dataset."""
    merged: dict[str, Feature] = {}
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
            if not known.is_like(feature):
                raise DatasetError(
                    f"Feature {name!r} is {feature.dtype} {list(feature.shape)} in "
                    f"{reader.dataset.root} but {known.dtype} {list(known.shape)} in "
                    f"{readers[0].dataset.root}. Leave it out with columns."
                )
            merged[name] = known.widened(feature)
    return merged
