"""Signs of a split that no layout has read: in a column, a table's name or a path."""

import re
from collections.abc import Mapping
from typing import Any

from tfx_audio.corpora import names, split_names
from tfx_audio.corpora.notes import Notes
from tfx_audio.corpora.split_names import TRAIN, parse
from tfx_audio.corpora.tables import cell_values

UNASSIGNED = "unassigned"
_MOST_VALUES, _MOST_UNKNOWN = 12, 3
_GENERAL_NAMES = re.compile(r"|meta(data)?|manifest|labels?|annotations?|all|data|wav|rows|\.\.")


class SplitColumns:
    """Finds the columns whose values are splits, whatever the columns are called."""

    def __init__(self) -> None:
        self._values: dict[str, set[str]] = {}
        self._ruled_out = set(cell_values.TEXT_FEATURES)

    def see(self, features: Mapping[str, Any]) -> None:
        for name in features.keys() - self._ruled_out:
            values = self._values.setdefault(name, set())
            values.add(cell_values.as_text(features[name])[:100].strip())
            if len(values) > _MOST_VALUES:
                self._ruled_out.add(name)
                del self._values[name]

    def suspects(self) -> list[str]:
        """Returns the columns that hold, or are named for, a split that is not for training."""
        return [
            name
            for name, values in sorted(self._values.items())
            if any(map(is_held_out, values)) or self.is_flag(name)
        ]

    def is_flag(self, name: str) -> bool:
        """Says whether a column is like "is_test"."""
        found = parse(name)
        return bool(found and {*found.rest} <= {"is", "in", "set"} and len(self._values[name]) == 2)

    def certain(self) -> list[str]:
        """Returns the columns that can only be splits."""
        return [name for name in sorted(self._values) if self._is_certain(name)]

    def _is_certain(self, name: str) -> bool:
        values = self._values[name]
        known = [found for value in values if (found := parse(value)) and found.is_plain]
        unknown, roles = len(values - {""}) - len(known), {found.role for found in known}
        if len(values) < 2 or not known or unknown > _MOST_UNKNOWN:
            return False
        is_named = re.search("split|partition|(^|_)(sub|data)?set$", name) is not None
        return len(roles) > 1 or is_named or (not unknown and roles != {TRAIN})


def is_held_out(value: str) -> bool:
    found = parse(value)
    return found is not None and found.is_plain and found.role != TRAIN


def split_named_for(origin: str) -> str:
    """Names a split for the table or archive that listed its clips, or for that one's folder."""
    *folders, base = origin.removesuffix("]").replace("[", "/").split("/")
    stem = re.sub(r"[-_]?\d+$", "", split_names.without_shard(base).partition(".")[0])
    for name in (stem, *folders[-1:]):
        if not _GENERAL_NAMES.fullmatch(name.lower()) and name.lower() not in names.AUDIO_FOLDERS:
            return split_names.folder_name(name) or UNASSIGNED
    return UNASSIGNED


class UnusedNames:
    """Collects the clips in train whose path names another split."""

    def __init__(self) -> None:
        self._notes, self._count = Notes(), 0

    def see(self, source: str, meant_as_label: str) -> None:
        self._count += 1
        if split_names.MAY_NAME_HELD_OUT.search(source.lower()):
            parts = (parse(part) for part in source.split("/") if part != meant_as_label)
            if any(found and found.role != TRAIN for found in parts):
                message = (
                    "In train, though their path names another split; if it is one, say where, as "
                    "in --name-pattern '{split}/{label}/{}' or '{split}_{}'"
                )
                self._notes.add("unused-split", message, source)

    def warn(self, notes: Notes) -> None:
        # A name that every path has is the corpus's own, and divides nothing.
        notes.merge(warning for warning in self._notes if warning.count < self._count)
