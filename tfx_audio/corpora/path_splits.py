"""Finds which folders of a corpus are its splits, by comparing each with its siblings."""

import collections
import re
from collections.abc import Callable, Collection, Iterator

from tfx_audio.corpora import split_names
from tfx_audio.corpora.split_names import TEST, TRAIN, SplitName, is_split_name, parse
from tfx_audio.records.warnings import Warnings

_MOST_NAMES = 1000
# More unknown names than this beside "train" and "test" are labels or speakers, not splits.
_MOST_UNKNOWN = 3


class PathSplits:
    """Learns from every path, then says for each which folders name its split.

    Args:
        paths: Yields the folders above each clip, or above each group of clips.
        has_labels: Whether folders give the labels too, so that "train" may be a vehicle.

    Attributes:
        top: The depth of the first folder that does more than wrap the corpus.
    """

    def __init__(self, paths: Callable[[], Iterator[list[str]]], *, has_labels: bool) -> None:
        self._paths, self._has_labels = paths, has_labels
        levels = collections.defaultdict[int, set[str]](set)
        shallowest = None
        for folders in paths():
            shallowest = min(len(folders), len(folders) if shallowest is None else shallowest)
            for depth, name in enumerate(folders):
                if name and len(levels[depth]) <= _MOST_NAMES:
                    levels[depth].add(name)
        self._shallowest, self.top = shallowest or 0, 0
        while (
            len(levels[self.top]) == 1
            and self._shallowest > self.top + has_labels
            and not (is_split_name(*levels[self.top]) and (has_labels or not self.top))
        ):
            self.top += 1
        self._unknown: list[str] = []
        # For each depth that holds splits, the split of each folder there.
        self._splits: dict[int, dict[str, str | None]] = {}
        for depth in sorted(levels)[self.top :]:
            names = levels[depth]
            if len(names) <= _MOST_NAMES and (found := self._judge(depth, names)):
                self._splits[depth] = found
        top = levels[self.top]
        self._is_wrapped = len(top) == 1
        is_few = 1 < len(top) <= _MOST_UNKNOWN + 1
        self._undecided = (
            sorted(top) if is_few and not self._splits and _has_bare_train(top) else []
        )

    def divide(self, folders: list[str]) -> tuple[str | None, list[str]]:
        """Returns a path's split, and the folders that are left to mean something else."""
        split, left = None, list[str]()
        for depth, name in enumerate(folders[self.top :], self.top):
            if name in self._splits.get(depth, ()):
                if self._is_wrapped or split_names.role(split or "") != TEST:
                    split = self._splits[depth][name]
            elif (
                (left or not self._has_labels)
                and split_names.role(split or TRAIN) == TRAIN
                and (found := parse(name))
                and _stands_alone(found)
            ):
                split = found.spelled()
            else:
                left.append(name)
        return split, left

    def warn(self, notes: Warnings) -> None:
        for name in self._undecided:
            message = (
                "Not taken for splits, though one is named train; if they are, say so as in "
                "--name-pattern '{split}/**/{}'"
            )
            notes.add("train-folder", message, name)
        for name in self._unknown:
            message = "Taken for splits, like the folders beside them; see --name-pattern"
            notes.add("unknown-split", message, name)

    def _judge(self, depth: int, names: set[str]) -> dict[str, str | None]:
        worded = {name: found for name in names if (found := parse(name))}
        others = names - worded.keys()
        plain = [found for found in worded.values() if found.is_plain]
        is_top = depth == self.top
        is_named = is_top and (self._has_labels or not depth)
        shared = split_names.shared_words(worded.values())
        known: dict[str, str | None] = {
            name: name if is_named and is_split_name(name) else found.spelled(shared)
            for name, found in worded.items()
        }
        if self._splits:
            return known if len(plain) == len(names) and _has_two_roles(plain) else {}
        are_paired = _has_two_roles(plain) or any(
            _has_two_roles([found for found in worded.values() if found.rest == rest])
            for rest in {found.rest for found in worded.values()}
        )
        if not is_top:
            is_bare = not others and all(not f.rest and f.role != TRAIN for f in worded.values())
            is_pair = len(names) == 2 and len(others) == 1 and _has_bare_train(names)
            is_level = is_bare or is_pair or (are_paired and len(others) <= _MOST_UNKNOWN)
            return self._with_unknown(known, others) if is_level else {}
        if self._has_labels:
            return self._judge_beside_labels(names, worded, known, are_paired)
        # A table gives the labels, so a folder's name may be read more freely.
        known = {
            name: known[name]
            for name, found in worded.items()
            if are_paired or (found.is_plain and not _may_be_a_name(found))
        }
        known |= {name: name for name in names if is_named and is_split_name(name)}
        others, roles = names - known.keys(), {split_names.role(s or "") for s in known.values()}
        if roles == {TRAIN} and len(others) > 1:
            return {}
        is_divided = TRAIN in roles and len(others) <= _MOST_UNKNOWN
        return self._with_unknown(known, others) if is_divided else known

    def _judge_beside_labels(
        self,
        names: set[str],
        worded: dict[str, SplitName],
        known: dict[str, str | None],
        are_paired: bool,
    ) -> dict[str, str | None]:
        """Judges the top folders, where "train" beside "car" and "plane" is a label."""
        starting = {name for name in names if is_split_name(name)}
        known = known | {name: name for name in starting}
        others, goes_deeper = names - known.keys(), self._shallowest > self.top + 1
        plain = {name for name, found in worded.items() if found.is_plain}
        below = self._below(names) if plain and others else {}
        if any(len(below[name] & others) > 1 for name in plain if below):
            # The labels are at the top, and again inside a split: dog/, cat/, test/dog/.
            return {name: known[name] for name in plain}
        has_two = len({split_names.role(name) for name in starting}) > 1
        if (
            _has_two_roles([worded[name] for name in plain])
            or (are_paired and (not others or (goes_deeper and len(others) <= _MOST_UNKNOWN)))
            or (names == plain and len(names) > 1)
            or (names == starting and (has_two or goes_deeper or len(names) == 1))
            or (has_two and goes_deeper and 2 * len(starting) > len(names))
        ):
            return self._with_unknown(known, others)
        # One known split, and one folder beside it that holds the same labels.
        if len(plain) == len(others) == 1 and len(names) == 2:
            (one,), (other,) = plain, others
            if len(below[one] & below[other]) > 1:
                is_train = worded[one].role == TRAIN
                return self._with_unknown(known, others) if is_train else known | {other: None}
        return {}

    def _below(self, names: set[str]) -> dict[str, set[str]]:
        below: dict[str, set[str]] = {name: set() for name in names}
        for folders in self._paths():
            if len(folders) > self.top + 1 and len(below[folders[self.top]]) < 100:
                below[folders[self.top]].add(folders[self.top + 1])
        return below

    def _with_unknown(
        self, known: dict[str, str | None], others: set[str]
    ) -> dict[str, str | None]:
        self._unknown += sorted(others)
        return known | {name: re.sub(r"(?i)[-_]?\d*\.(zip|tar|tgz).*", "", name) for name in others}


def _has_bare_train(names: set[str]) -> bool:
    return any((found := parse(name)) and found.role == TRAIN and not found.rest for name in names)


def _may_be_a_name(found: SplitName) -> bool:
    """Says whether a name may not be a split: Dev and Val can be people, and dev2 a device."""
    return found.word in ("dev", "val") or any(map(str.isdigit, found.rest))


def _stands_alone(found: SplitName) -> bool:
    """Says whether a folder is a held-out split whatever is beside it."""
    return not found.rest and found.role != TRAIN and not _may_be_a_name(found)


def _has_two_roles(found: Collection[SplitName]) -> bool:
    return len({name.role for name in found}) > 1
