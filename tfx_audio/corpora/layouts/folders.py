"""A corpus with no manifest: labels and splits from paths, and the rest from sidecar files."""

import collections
import functools
import re
from typing import Any

from tfx_audio.common.errors import DecodeError
from tfx_audio.corpora import names, split_names
from tfx_audio.corpora.file_kinds import AUDIO, TEXT
from tfx_audio.corpora.inventory import Inventory
from tfx_audio.corpora.layouts.sidecars import Sidecars
from tfx_audio.corpora.options import CorpusOptions
from tfx_audio.corpora.path_splits import PathSplits
from tfx_audio.corpora.references import Inputs, Reference, Reject
from tfx_audio.storage import archives

_MOST_LABELS = 1000
# Speech Commands keeps long recordings of noise here, to mix with the words.
_NOISE_FOLDER = "_background_noise_"
_COMMAND_SPEAKER = re.compile(r"/(\w+)_nohash_\d+\.\w+$")
_TIMIT_SPEAKER = re.compile(r"(?i)(?:^|/)(dr\d)/([fm]\w{4})/$")


class Folders:
    """Reads the first folder that is not a wrapper, a split or a name for audio as the label.

    Attributes:
        labels: The first thousand labels that the folders give.
    """

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._splits = PathSplits(
            lambda: map(inventory.folders, inventory.audio_folders()), has_labels=True
        )
        self.labels: set[str] = set()
        below = collections.defaultdict[str, set[str]](set)
        self._is_timit = inventory.count(AUDIO) > 0
        for folder in inventory.audio_folders():
            self._is_timit &= _TIMIT_SPEAKER.search(folder) is not None
            meaningful = _meaningful(self._splits.divide(inventory.folders(folder))[1])
            if len(self.labels) < _MOST_LABELS:
                self.labels.update(meaningful[:1])
            if meaningful[1:] and len(below) < _MOST_LABELS and len(below[meaningful[1]]) < 2:
                below[meaningful[1]].add(meaningful[0])
        # Names that recur under several labels are a second way to sort the clips.
        self._rivals = sorted(name for name, above in below.items() if len(above) > 1)

    def read(self, options: CorpusOptions, *, has_lists: bool = False) -> Inputs:
        inventory, notes = self._inventory, self._inventory.notes
        if "/" not in (options.name_pattern or ""):
            self._splits.warn(notes)
        if len(self._rivals) > 1 and "{label}" not in (options.name_pattern or ""):
            message = (
                "The outer folder is the label, but these inner ones recur and could be; choose "
                "as in --name-pattern '{speaker}/{label}/**/{}'"
            )
            for name in self._rivals:
                notes.add("label-folder", message, name)
        sidecars = Sidecars(inventory) if inventory.count(TEXT) else None
        noise = re.compile("_.*noise.*" if has_lists else _NOISE_FOLDER)
        describe = functools.lru_cache(maxsize=8)(self._describe)
        for file in inventory.of_kind(AUDIO):
            features, split, archive = describe(names.folder(file.name))
            if len(self.labels) > 1 and noise.fullmatch(features.get("label", "")):
                notes.count_unused(file.name)
                notes.add("background-noise", "Skipped, as noise and not a class", file.name)
                continue
            if has_lists and (found := _COMMAND_SPEAKER.search(file.name)):
                features = features | {"speaker": found[1]}
            try:
                features = sidecars.of(file, features) if sidecars else features
            except DecodeError as error:
                yield Reject(file.name, error.cause, str(error))
            else:
                yield Reference(file.name, file.name, file.place, features, split, origin=archive)

    def _describe(self, folder: str) -> tuple[dict[str, Any], str | None, str]:
        """Returns the features, the split and the archive of a folder's clips."""
        split, left = self._splits.divide(self._inventory.folders(folder))
        labels = _meaningful(left) or left
        features = {"label": labels[0]} if labels and self.labels else {}
        if self._is_timit and (found := _TIMIT_SPEAKER.search(folder)):
            features |= {"dialect": found[1], "speaker": found[2]}
        archive = next(filter(archives.is_archive, folder.split("/")), "")
        return features, split or split_names.in_file_name(archive), archive


def _meaningful(folders: list[str]) -> list[str]:
    return [name for name in folders if name.lower() not in names.AUDIO_FOLDERS]
