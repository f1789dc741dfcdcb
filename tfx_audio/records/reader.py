"""Random access to the records of one or more datasets."""

import html
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np

from tfx_audio.records import decoder
from tfx_audio.records.joined_splits import JoinedSplit
from tfx_audio.storage import files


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
        self._joined = JoinedSplit(dataset, split, columns)

    @property
    def features(self) -> dict[str, dict[str, Any]]:
        """Each feature's `dtype` and `shape`, where None marks an axis that varies."""
        return {
            name: {"dtype": feature.dtype, "shape": feature.shape}
            for name, feature in self._joined.features.items()
        }

    @property
    def sample_rates(self) -> list[int]:
        """The rates that the audio is stored at."""
        return self._joined.sample_rates

    def classes(self, feature: str = "label") -> list[str]:
        """Returns the values of a text feature, sorted. `from_records` numbers labels so.

        They are gathered from every split, so that the splits agree, and leave out empty text.
        A dataset lists up to 10,000 values of `label`; anything else is read from its table.
        """
        return self._joined.classes(feature)

    def __len__(self) -> int:
        return self._joined.count

    @overload
    def __getitem__(self, index: SupportsIndex) -> decoder.Row: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int]) -> list[decoder.Row]: ...
    def __getitem__(self, index: Any) -> decoder.Row | list[decoder.Row]:
        """Returns one record, or a list of them for a slice or a sequence of indices."""
        if type(index) is not int:
            if isinstance(index, slice):
                return self.__getitems__(range(*index.indices(len(self))))
            if np.ndim(index):
                return self.__getitems__(index)
            index = operator.index(index)
        reader, number = self._joined.locate(index)
        return decoder.decode(reader.read(number), self._joined.columns)

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[decoder.Row]:
        """Returns several records. PyTorch's DataLoader calls this for a batch."""
        return [self[operator.index(index)] for index in indices]

    def __iter__(self) -> Iterator[decoder.Row]:
        """Yields the records in order. This works on gzip shards too."""
        for reader in self._joined.readers:
            for record in reader:
                yield decoder.decode(record, self._joined.columns)

    def __repr__(self) -> str:
        # Grain stores this in its checkpoints, so it holds nothing that varies between runs.
        roots, split, chosen = self._joined.roots, self._joined.split, self._joined.columns
        columns = "" if chosen is None else f", columns={list(chosen)!r}"
        return f"Records({roots if roots[1:] else roots[0]!r}, split={split!r}{columns})"

    def _repr_html_(self) -> str:
        lines = "".join(
            f"<tr><td>{html.escape(name)}</td><td>{html.escape(feature.dtype)}</td>"
            f"<td>{html.escape(str(list(feature.shape)))}</td></tr>"
            for name, feature in self._joined.features.items()
        )
        return (
            f"<p><code>{html.escape(repr(self))}</code>: {len(self):,} records</p>"
            f"<table><tr><th>feature</th><th>dtype</th><th>shape</th></tr>{lines}</table>"
        )
