"""Features from the small files that describe one recording each."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from tfx_audio.common.checks import MIB
from tfx_audio.common.errors import DecodeError
from tfx_audio.corpora import names, texts
from tfx_audio.corpora.file_kinds import AUDIO, TEXT, is_prose
from tfx_audio.corpora.formats import tracks
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.corpora.layouts import partners
from tfx_audio.corpora.tables import cell_values, roles

_FEATURES = {"txt": "text", "lab": "text", "cls": "label", "json": None}
_MAX_BYTES = MIB
_SAMPLE_RANGE = re.compile(r"(\d+) (\d+) +(.*)", re.DOTALL)


class Sidecars:
    """Finds a.txt, a.wav.txt or a transcript in a parallel tree for a.wav."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory, apart = inventory, 0
        self._has_odd_names = self._has_tree = False
        for file in inventory.texts_apart():
            apart += 1
            if (suffix := names.suffix(file.name)) in _FEATURES and not is_prose(file.name):
                is_beside = partners.recording_beside(inventory, file.name) is not None
                self._has_odd_names |= is_beside
                self._has_tree |= not is_beside and _FEATURES[suffix] == "text"
        self._has_twins = inventory.count(TEXT) > apart
        self._has_ranges = all(map(self._starts_with_its_range, self._first_transcripts()))

    def of(self, audio: File, features: dict[str, Any]) -> dict[str, Any]:
        """Returns `features` and those that sidecars add. A damaged one raises DecodeError."""
        for file in self._find(audio):
            if file.place.size > _MAX_BYTES:
                raise DecodeError(f"its sidecar {file.name} is over the limit of 1 MiB.", "limit")
            text, feature = texts.Text(self._inventory, file), _FEATURES[names.suffix(file.name)]
            content = text.whole().strip()
            if feature == "text" and "\t" in content and tracks.is_label_track(text):
                continue
            if feature == "text" and self._has_ranges and (found := _SAMPLE_RANGE.match(content)):
                content = found[3]
            text.use()
            features = features | (
                {feature: content} if feature else _from_json(content, file, features)
            )
        return features

    def _find(self, audio: File) -> list[File]:
        stem = names.stem(audio.name)
        found = self._with_stem(stem) if self._has_twins else []
        if self._has_odd_names:
            found += self._with_stem(audio.name)
            if not found and partners.PART.search(stem):
                found = self._with_stem(names.stem(stem))
        if self._has_tree and all(_FEATURES[names.suffix(f.name)] != "text" for f in found):
            found += partners.transcripts_elsewhere(self._inventory, audio.name)
        return found

    def _with_stem(self, stem: str) -> list[File]:
        return [f for f in self._inventory.with_stem(stem) if names.suffix(f.name) in _FEATURES]

    def _first_transcripts(self) -> Iterator[tuple[File, File] | None]:
        """Yields a few recordings with their transcripts, and None for one that has none."""
        for audio in itertools.islice(self._inventory.of_kind(AUDIO), 3):
            found = [f for f in self._find(audio) if names.suffix(f.name) == "txt"]
            yield (audio, found[0]) if found else None

    def _starts_with_its_range(self, pair: tuple[File, File] | None) -> bool:
        """TIMIT's transcripts start with their first and last sample."""
        try:
            found = pair and _SAMPLE_RANGE.match(texts.Text(self._inventory, pair[1]).start)
        except DecodeError:
            return False
        header = pair and found and self._inventory.header(pair[0])
        return bool(found and header and 0.5 < int(found[2]) / header.rate / header.seconds < 1.1)


def _from_json(content: str, file: File, known: dict[str, Any]) -> dict[str, Any]:
    try:
        features = dict(json.loads(content).items())
    except (ValueError, AttributeError, RecursionError) as error:
        raise DecodeError(
            f"its sidecar {file.name} is not a JSON object ({error}). Fix or remove it.", "sidecar"
        ) from None
    # Keys have the roles that a manifest's columns would, and are kept as written too.
    keys = {roles.normal(key): key for key in features}
    for role, column in roles.assign(list(keys), {}, file.name).items():
        is_new = role == column or (role not in known and column != "labels")
        if is_new and role in (*cell_values.TEXT_FEATURES, "split"):
            features.setdefault(role, features[keys[column]])
    return features
