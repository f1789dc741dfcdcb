"""What listing a corpus finds out, beside its clips."""

import collections

from tfx_audio.corpora import names
from tfx_audio.records.description import Reading
from tfx_audio.records.warnings import Warnings


class Notes(Warnings):
    """Warnings, with the role of each column and how many files of each kind were not used."""

    def __init__(self) -> None:
        super().__init__()
        self.columns: dict[str, str] = {}
        self.unused = collections.Counter[str]()

    def count_unused(self, name: str) -> None:
        suffix = names.suffix(name)
        kind = f".{suffix}" if suffix else "with no extension"
        # Some tools end each file's name with a number or a hash.
        self.unused[kind if kind in self.unused or len(self.unused) < 50 else "other"] += 1

    def reading(self) -> Reading:
        return Reading(columns=self.columns, unused=dict(sorted(self.unused.items())))

    def add_empty_split(self, name: str) -> None:
        self.add("empty-split", "Left out, as no clip fell into them", name)
