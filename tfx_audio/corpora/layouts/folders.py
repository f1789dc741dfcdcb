"""A corpus with no manifest: labels and splits from paths, and the rest from sidecar files."""

import json
from collections.abc import Iterator
from typing import Any

from tfx_audio.common.checks import MIB
from tfx_audio.common.errors import DecodeError
from tfx_audio.corpora import names, splits, texts
from tfx_audio.corpora.inventory import AUDIO, TEXT, File, Inventory
from tfx_audio.corpora.references import Reference, Reject
from tfx_audio.storage import archives

_SIDECARS = {"txt": "text", "lab": "text", "cls": "label", "json": None}
_MAX_SIDECAR_BYTES = MIB
_MAX_FOLDERS_SEEN = 1000


def read(inventory: Inventory) -> Iterator[Reference | Reject]:
    """Reads `[wrapper/...][split/][label/...]clip`."""
    skip, has_splits = shape(inventory)
    has_labels = any(
        name.lower() not in names.AUDIO_FOLDERS
        for path in inventory.names_of_kind(AUDIO)
        for name in inventory.folders(path)[skip + has_splits :]
    )
    has_sidecars = inventory.count(TEXT) > 0
    for file in inventory.of_kind(AUDIO):
        folders = inventory.folders(file.name)[skip:]
        split = folders.pop(0) if has_splits and folders else None
        labels = [name for name in folders if name.lower() not in names.AUDIO_FOLDERS] or folders
        features: dict[str, Any] = {"label": labels[0]} if labels and has_labels else {}
        try:
            if has_sidecars:
                features |= _sidecars(inventory, file)
        except DecodeError as error:
            yield Reject(file.name, error.cause, str(error))
            continue
        if not has_splits and len(folders) < file.name.count("/") - skip:
            split = _split_of_archive(file.name)
        yield Reference(file.name, file.name, file.place, features, split)


def shape(inventory: Inventory) -> tuple[int, bool]:
    """Returns how many leading folders only wrap the corpus, and whether the next is a split."""
    skip = 0
    while True:
        seen: set[str] = set()
        all_go_deeper = True
        for path in inventory.names_of_kind(AUDIO):
            folders = inventory.folders(path)[skip:]
            all_go_deeper &= len(folders) > 1
            seen.update(folders[:1])
            if len(seen) > _MAX_FOLDERS_SEEN:
                return skip, False
        named = [name for name in seen if splits.is_split_name(name)]
        # "train" beside "car" and "plane" is a label; beside "test" and "noise" it is a split.
        if named and (len(named) == len(seen) or len({splits.role(name) for name in named}) > 1):
            return skip, True
        if len(seen) != 1 or not all_go_deeper:
            return skip, False
        skip += 1


def _split_of_archive(name: str) -> str | None:
    archive = next((part for part in name.split("/") if archives.is_archive(part)), "")
    return splits.split_in_name(archive)


def _sidecars(inventory: Inventory, audio: File) -> dict[str, Any]:
    features: dict[str, Any] = {}
    for file in inventory.with_stem(names.stem(audio.name)):
        suffix = names.suffix(file.name)
        if suffix not in _SIDECARS:
            continue
        if file.place.size > _MAX_SIDECAR_BYTES:
            raise DecodeError(f"its sidecar {file.name} is over the limit of 1 MiB.", "limit")
        with inventory.open(file) as opened:
            content = texts.decode(opened.read()).strip()
        if feature := _SIDECARS[suffix]:
            features[feature] = content
            continue
        try:
            features |= dict(json.loads(content).items())
        except (ValueError, AttributeError, RecursionError) as error:
            raise DecodeError(
                f"its sidecar {file.name} is not a JSON object ({error}). Mend or remove it.",
                "sidecar",
            ) from None
    return features
