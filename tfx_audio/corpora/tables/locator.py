"""Finds the audio that a manifest's paths mean."""

import itertools
import os
import posixpath
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora import names
from tfx_audio.corpora.inventory import AUDIO, File, Inventory, kind_of
from tfx_audio.storage import files
from tfx_audio.storage.locations import FileLocation

_SUFFIXES = ("wav", "flac", "mp3", "ogg", "opus", "m4a")
_MOST_DROPPED = 12


class _Rule(NamedTuple):
    """Drops a path's first folders and looks under `base`. With no base, it looks by file name."""

    base: str | None
    dropped: int = 0


class Locator:
    """Learns from a sample of paths where a manifest's root is.

    Dropping folders from a path is a guess, so one such rule is chosen for the whole manifest.
    Chosen row by row, it would take yes/1.wav for a missing no/1.wav.
    """

    def __init__(
        self,
        inventory: Inventory,
        manifest: str,
        sample: Sequence[str],
        audio_root: files.Path | None,
    ) -> None:
        self._inventory = inventory
        self._root = files.absolute(audio_root) if audio_root else None
        here = names.folder(manifest)
        bases = [""]
        if not self._root:
            near = [here, here + "../", "", here + "../../"]
            inside = [f"{base}{folder}/" for base in near[:2] for folder in names.AUDIO_FOLDERS]
            bases = list(dict.fromkeys([here, *inside[: len(names.AUDIO_FOLDERS)], *near, *inside]))
        self._plain = [_Rule(base) for base in bases]
        self._rules = self._plain[:4]
        depth = min(_MOST_DROPPED, max((_slashed(path).count("/") for path in sample), default=0))
        guesses = [_Rule(base, dropped) for dropped in range(1, depth + 1) for base in bases]
        best, most = None, 0
        for rules in (self._plain, guesses, [] if self._root else [_Rule(None)]):
            for rule in rules:
                found = sum(self._apply(rule, path) is not None for path in sample)
                if found > most:
                    best, most = rule, found
                if most == len(sample):
                    break
            if best:
                break
        if best is None:
            raise CorpusError(
                f"None of the first files that {manifest} lists can be found. For {sample[0]!r}, "
                f"tried {self.tried(sample[0])}. Set audio_root (--audio-root) to the folder that "
                "its paths start from."
            )
        self._rules = list(dict.fromkeys([best, self._plain[0]]))

    def find(self, path: str) -> File | None:
        return next(filter(None, (self._apply(rule, path) for rule in self._rules)), None)

    def tried(self, path: str) -> str:
        found = (
            self._full(self._name(rule, path)) for rule in self._rules if rule.base is not None
        )
        return ", ".join(dict.fromkeys(found))

    def _name(self, rule: _Rule, path: str) -> str:
        path = _slashed(path)
        if not rule.dropped and (files.is_remote(path) or path.startswith("/")):
            return path
        return posixpath.normpath((rule.base or "") + "/".join(path.split("/")[rule.dropped :]))

    def _full(self, name: str) -> str:
        if files.is_remote(name) or name.startswith("/"):
            return name
        scheme, mark, rest = files.join(self._root or self._inventory.root, name).rpartition("://")
        return scheme + mark + posixpath.normpath(rest)

    def _apply(self, rule: _Rule, path: str) -> File | None:
        if "\0" in path or rule.dropped > _slashed(path).count("/"):
            return None
        if rule.base is None:
            alike = list(itertools.islice(self._inventory.named(names.base(_slashed(path))), 2))
            return alike[0] if len(alike) == 1 else None
        name = self._name(rule, path)
        endings = [""] if kind_of(name) == AUDIO else ["", *(f".{suffix}" for suffix in _SUFFIXES)]
        return next(filter(None, (self._lookup(name + ending) for ending in endings)), None)

    def _lookup(self, name: str) -> File | None:
        inventory = self._inventory
        is_inside = not (self._root or name.startswith(("../", "/")) or files.is_remote(name))
        if is_inside:
            found = inventory.find(name)
            if found or inventory.is_complete:
                return found
        for form in dict.fromkeys(
            [name, *(unicodedata.normalize(f, name) for f in ("NFC", "NFD"))]
        ):
            if entry := inventory.storage.stat(self._full(form)):
                if name.startswith("/") and not files.is_remote(inventory.root):
                    form = os.path.relpath(form, self._root or inventory.root)
                return File(form, FileLocation(entry.name, entry.size, entry.stamp))
        return None


def _slashed(path: str) -> str:
    return path.replace("\\", "/").removeprefix("file://")
