"""The records to inspect."""

from collections.abc import Iterator

from tfx_audio.records import decoder, layout
from tfx_audio.records.shard_file import ShardFile
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage


class Source:
    """A dataset, or the Split-* folders of any TFX Examples artifact."""

    def __init__(self, path: files.Path) -> None:
        self.root, self.storage = files.absolute(path), Storage.of()
        held = self.storage.children(self.root)
        prefix = layout.SPLIT_PREFIX
        self.splits = [name.removeprefix(prefix) for name in held if name.startswith(prefix)]
        is_foreign = self.splits and not {layout.DESCRIPTION, layout.STAGING} & set(held)
        self.dataset = None if is_foreign else layout.Dataset.open(self.root)
        if self.dataset:
            self.splits = list(self.dataset.splits)

    def heads(self, split: str) -> Iterator[tuple[decoder.Row, float]]:
        """Yields each record's small features, and its duration in seconds."""
        if self.dataset:
            reader = SplitReader(self.dataset, split)
            yield from zip(
                reader.small_features(), map(float, reader.index["seconds"]), strict=True
            )
            return
        for row in map(decoder.decode, self._records(split)):
            length, rate = row.get("num_samples", 0), row.get("sample_rate", 0)
            is_timed = isinstance(length, int) and isinstance(rate, int) and rate > 0
            small = {k: v for k, v in row.items() if isinstance(v, str | int | float)}
            yield small, length / rate if is_timed else 0.0

    def whole(self, split: str, numbers: set[int]) -> Iterator[tuple[int, decoder.Row]]:
        """Yields some records with their audio."""
        if self.dataset and not (reader := SplitReader(self.dataset, split)).is_gzip:
            return ((n, decoder.decode(reader.read(n))) for n in sorted(numbers))
        numbered = zip(range(max(numbers, default=-1) + 1), self._records(split), strict=False)
        return ((n, decoder.decode(record)) for n, record in numbered if n in numbers)

    def _records(self, split: str) -> Iterator[memoryview]:
        folder = layout.split_folder(self.root, split)
        for name in self.storage.children(folder):
            yield from ShardFile(self.storage, files.join(folder, name))
