"""Finds the audio that a manifest's paths mean."""

import itertools
import os
import posixpath
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora import names, split_names
from tfx_audio.corpora.file_kinds import AUDIO, kind_of
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.storage import files
from tfx_audio.storage.locations import FileLocation

_SUFFIXES = ("wav", "flac", "mp3", "ogg", "opus", "m4a")
_MOST_DROPPED, _MOST_NAMESAKES = 12, 200
# SpeechBrain's stand-in for the corpus's folder.
_PLACEHOLDER = re.compile(r"\A(?:\$?\{\w+\}|\$\w+)/")


class _Rule(NamedTuple):
    """Drops a path's first folders and looks under `base`. With no base, it looks by file name."""

    base: str | None
    dropped: int = 0


class Locator:
    """Learns from a sample of paths where a manifest's root is.

    Dropping folders from a path is a guess, so one such rule is chosen for the whole manifest.
    Chosen row by row, it would take yes/1.wav for a missing no/1.wav.

    Args:
        sample: Paths, each with its row's label and split, which tell namesakes apart.

    Attributes:
        doubt: Names the two folders, if the paths are found in both.
    """

    def __init__(
        self,
        inventory: Inventory,
        manifest: str,
        sample: Sequence[tuple[str, str, str | None]],
        audio_root: files.Path | None,
    ) -> None:
        self._inventory, self.doubt = inventory, ""
        self._root = files.absolute(audio_root) if audio_root else None
        here = names.folder(manifest)
        bases = [""]
        if not self._root:
            near = [here, here + "../", "", here + "../../"]
            inside = [f"{base}{folder}/" for base in near[:2] for folder in names.AUDIO_FOLDERS]
            bases = list(dict.fromkeys([here, *inside[: len(names.AUDIO_FOLDERS)], *near, *inside]))
        plain = [_Rule(base) for base in bases]
        self._rules = plain[:4]
        depth = min(_MOST_DROPPED, max(_slashed(row[0]).count("/") for row in sample))
        guesses = [_Rule(base, dropped) for dropped in range(1, depth + 1) for base in bases]
        own = [] if self._root else list(map(_Rule, self._folders_of(sample[0][2], here)))
        best, most = None, 0
        for rules in (plain + own, guesses, [] if self._root else [_Rule(None)]):
            for rule in rules:
                if (found := self._count(rule, sample)) > most:
                    best, most = rule, found
                if most == len(sample):
                    break
            if best:
                break
        if best is None:
            raise CorpusError(
                f"None of the first files that {manifest} lists can be found. For "
                f"{sample[0][0]!r}, tried {self.tried(sample[0][0])}. Set audio_root "
                "(--audio-root) to the folder that its paths start from."
            )
        rival = next((rule for rule in own if self._count(rule, sample) >= most), best)
        if posixpath.normpath(rival.base or ".") != posixpath.normpath(best.base or "."):
            self.doubt = f"{rival.base}, not {best.base or './'}"
            self._rules = [rival]
        else:
            self._rules = list(dict.fromkeys([best, plain[0]]))

    def find(self, path: str, label: str = "", split: str | None = None) -> File | None:
        for rule in self._rules:
            if found := self._apply(rule, path, label, split):
                return found
        return None

    def warn_if_by_name(self, path: str, found: File) -> None:
        """Warns if a path has a folder, and the file was found outside it."""
        if self._rules[0].base is not None and not self._rules[0].dropped:
            return
        asked = posixpath.basename(posixpath.dirname(posixpath.normpath(_slashed(path))))
        held = _folder_names(files.join(self._root or self._inventory.root, found.name).casefold())
        if asked and asked.casefold() not in held:
            message = "Matched by file name alone, as their folders are not there; see --audio-root"
            self._inventory.notes.add("found-by-name", message, f"{path} as {found.name}")

    def tried(self, path: str) -> str:
        found = (
            self._full(self._name(rule, path)) for rule in self._rules if rule.base is not None
        )
        return ", ".join(dict.fromkeys(found))

    def _name(self, rule: _Rule, path: str) -> str:
        path = _slashed(path)
        if not rule.dropped and (files.is_remote(path) or path.startswith("/")):
            return path
        name = (rule.base or "") + path.split("/", rule.dropped)[-1]
        return posixpath.normpath(name) if "./" in name or "//" in name else name

    def _full(self, name: str) -> str:
        if files.is_remote(name) or name.startswith("/"):
            return name
        scheme, mark, rest = files.join(self._root or self._inventory.root, name).rpartition("://")
        return scheme + mark + posixpath.normpath(rest)

    def _folders_of(self, split: str | None, here: str) -> list[str]:
        """Returns the folders near the manifest that are named for its split."""
        inventory, wanted = self._inventory, split and split_names.role(split)
        if not wanted:
            return []
        if inventory.is_complete:
            near = itertools.islice(inventory.audio_folders(), _MOST_NAMESAKES)
        else:
            children = inventory.storage.children(files.join(inventory.root, here))
            near = itertools.islice((f"{here}{name}/" for name in children), _MOST_NAMESAKES)
        return [folder for folder in near if wanted in _roles_in(folder)]

    def _count(self, rule: _Rule, sample: Sequence[tuple[str, str, str | None]]) -> int:
        return sum(self._apply(rule, *row) is not None for row in sample)

    def _apply(self, rule: _Rule, path: str, label: str, split: str | None) -> File | None:
        if "\0" in path or (rule.dropped and rule.dropped > _slashed(path).count("/")):
            return None
        if rule.base is None:
            return self._by_name(_slashed(path), label, split)
        name = self._name(rule, path)
        if kind_of(name) == AUDIO:
            return self._lookup(name)
        endings = ["", *(f".{suffix}" for suffix in _SUFFIXES)]
        return next(filter(None, (self._lookup(name + ending) for ending in endings)), None)

    def _by_name(self, path: str, label: str, split: str | None) -> File | None:
        """Returns the only file of this name, or the only one whose folders fit its row."""
        inventory, base = self._inventory, names.base(path)
        found = inventory.named(base) if kind_of(base) == AUDIO else inventory.audio_named(base)
        alike = list(itertools.islice(found, _MOST_NAMESAKES))
        if not alike:
            alike = list(itertools.islice(inventory.named(base), 2))
        if len(alike) > 1 and split:
            wanted = split_names.role(split)
            alike = [f for f in alike if wanted in _roles_in(names.folder(f.name))] or alike
        for hint in (*reversed(path.split("/")[:-1]), label):
            if len(alike) > 1:
                alike = [f for f in alike if hint in _folder_names(f.name)] or alike
        return alike[0] if len(alike) == 1 else None

    def _lookup(self, name: str) -> File | None:
        inventory = self._inventory
        is_inside = not (self._root or name.startswith(("../", "/")) or files.is_remote(name))
        if is_inside:
            found = inventory.find(name)
            if found or inventory.is_complete:
                return found
        if not files.is_reachable(name):
            return None
        for form in dict.fromkeys(
            [name, *(unicodedata.normalize(f, name) for f in ("NFC", "NFD"))]
        ):
            if entry := inventory.storage.stat(self._full(form)):
                if name.startswith("/") and not files.is_remote(inventory.root):
                    form = os.path.relpath(form, self._root or inventory.root)
                return File(form, FileLocation(entry.name, entry.size, entry.stamp))
        return None


def _folder_names(path: str) -> set[str]:
    """Returns a path's folders. An archive among them may go without its extension."""
    return {form for name in path.split("/")[:-1] for form in (name, name.partition(".")[0])}


def _roles_in(folder: str) -> set[str]:
    return {found.role for part in folder.split("/") if (found := split_names.parse(part))}


def _slashed(path: str) -> str:
    return _PLACEHOLDER.sub("", path.replace("\\", "/").removeprefix("file://"))
