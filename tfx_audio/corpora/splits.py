"""Which split a clip goes to: the corpus's own, or one that the user's options choose."""

import bisect
import hashlib
import heapq
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from tfx_audio.common.checks import counted
from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora.options import CorpusOptions
from tfx_audio.corpora.split_names import EVAL, EVALUATION, TEST, TRAIN, role
from tfx_audio.corpora.tables import cell_values
from tfx_audio.records.warnings import Warnings
from tfx_audio.storage import scratch

# How much of `train` the command `run` evaluates on, if there is no split for that.
RUN_EVAL_FRACTION = 0.1

_FOLD = re.compile(r"fold\d+")
_FIRST_FOLD = "fold1"
_VALUES_SHOWN = 20


def stable_hash(text: str, purpose: bytes) -> int:
    """Returns 63 bits that are the same on every machine, and unrelated between purposes."""
    data = unicodedata.normalize("NFC", text).encode()
    return int.from_bytes(hashlib.blake2b(data, digest_size=8, person=purpose).digest(), "big") >> 1


class HoldOut:
    """Matches clips with the values that `hold_out` names."""

    def __init__(self, options: CorpusOptions) -> None:
        self._wanted: dict[str, dict[str, str]] = {}
        for split, features in (options.hold_out or {}).items():
            for feature, values in features.items():
                self._wanted.setdefault(feature, {}).update(
                    dict.fromkeys(map(_text, values), split)
                )
        self._matched: set[tuple[str, str]] = set()
        self._seen: dict[str, set[str]] = {feature: set() for feature in self._wanted}

    def split_of(self, features: Mapping[str, Any]) -> str | None:
        found = None
        for feature, wanted in self._wanted.items():
            value = features.get(feature)
            for item in value if isinstance(value, list) else [value]:
                number = cell_values.as_number(item)
                # A column of whole numbers with gaps holds 5 as 5.0.
                spellings = [_text(item), *([] if number is None else [f"{number:.15g}"])]
                if spellings[0] and len(self._seen[feature]) < _VALUES_SHOWN:
                    self._seen[feature].add(spellings[0])
                for text in filter(wanted.__contains__, spellings):
                    self._matched.add((feature, text))
                    found = found or wanted[text]
        return found

    def check_all_matched(self, features: Iterable[str]) -> None:
        for feature, wanted in self._wanted.items():
            for value in wanted:
                if (feature, value) not in self._matched:
                    seen = sorted(self._seen[feature])
                    known = "Its values include" if seen else "The features are"
                    raise CorpusError(
                        f"hold_out (--hold-out) names {feature} {value!r}, but no clip has that. "
                        f"{known} {', '.join(seen or [*features, 'source'])}."
                    )


def _text(value: Any) -> str:
    return unicodedata.normalize("NFC", cell_values.as_text(value))


class SplitPolicy:
    """Chooses the splits of a corpus's clips, and of a dataset's records, by the same rules.

    A clip goes to `held(...)` if `hold_out` names it, else to `whole(own)` if that is a split, and
    else to `by_key(key)`, once `settle` has seen the keys.

    Args:
        own: The splits that the input has.
        eval_fraction: Set by a pipeline, which needs splits named `train` and `eval` and must not
            touch a test split. It is the share of `train` to evaluate on if the input has no
            split for that.
    """

    def __init__(
        self, own: Collection[str], options: CorpusOptions, eval_fraction: float | None
    ) -> None:
        self._in_pipeline, self._folds = eval_fraction is not None, options.folds
        self._is_anew = bool(options.splits or options.folds)
        self._by = options.split_by or "recording"
        held = list(options.hold_out or ())
        ranked = sorted(own, key=lambda n: (EVALUATION.index(n) if n in EVALUATION else 9, n))
        self._evaluation = next((name for name in (*held, *ranked) if role(name) == EVAL), None)
        self._has_own_folds = _FIRST_FOLD in own and TRAIN not in map(role, own)
        if self._has_own_folds or self._folds:
            self._evaluation = next((name for name in held if role(name) == EVAL), _FIRST_FOLD)
        weights = {name: w for name, w in (options.splits or {}).items() if name not in held}
        if options.splits:
            weights = weights or {TRAIN: 1}
        elif eval_fraction and not self._evaluation:
            weights = {TRAIN: 1 - eval_fraction, EVAL: eval_fraction}
        self._weights = weights
        self._names = sorted(weights)
        self._edges = list(itertools.accumulate(weights[name] for name in self._names))
        self._moved: dict[str, str] = {}
        self._db = scratch.database("CREATE TABLE groups (key TEXT PRIMARY KEY, seconds, split)")

    def close(self) -> None:
        self._db.close()

    @property
    def needs_seconds(self) -> bool:
        """Says whether `settle` uses the clips' lengths."""
        return bool(self._folds)

    def held(self, split: str) -> str:
        """Returns the stored name of a split that `hold_out` names."""
        is_renamed = self._in_pipeline and split == self._evaluation and EVAL not in self._weights
        return EVAL if is_renamed else split

    def whole(self, own: str) -> str | None:
        """Returns where all of an input's split goes; None if its clips are assigned one by one."""
        if (self._in_pipeline or self._folds) and role(own) == TEST:
            return own
        if self._is_anew or (self._weights and role(own) == TRAIN):
            return None
        return self._for_pipeline(own)

    def by_key(self, key: str) -> str:
        """Assigns by a hash of the key, so that a clip keeps its split as the corpus grows."""
        if self._folds:
            found = self._db.execute("SELECT split FROM groups WHERE key = ?", [key]).fetchone()
            return self._for_pipeline(found[0] if found else _FIRST_FOLD)
        if key in self._moved:
            return self._moved[key]
        return self._names[min(bisect.bisect(self._edges, self._point(key)), len(self._names) - 1)]

    def settle(
        self, clips: Iterable[tuple[str, float]], filled: Collection[str], notes: Warnings
    ) -> None:
        """Takes the key and seconds of each clip to assign. `filled` splits have other clips."""
        empty = {name for name in self._names if name not in filled}
        for key, seconds in clips:
            split = None if self._folds else self.by_key(key)
            empty.discard(split or "")
            if not (empty or self._folds):
                return
            self._db.execute(
                "INSERT INTO groups VALUES (?, ?, ?)"
                " ON CONFLICT (key) DO UPDATE SET seconds = seconds + excluded.seconds",
                (key, seconds, split),
            )
        if self._folds:
            self._balance_folds(self._folds)
        while empty:
            name = min(empty, key=lambda name: (-self._weights[name], name))
            empty.remove(name)
            empty.update(self._fill(name, notes))

    def _for_pipeline(self, split: str) -> str:
        if not self._in_pipeline:
            return split
        if split == self._evaluation:
            return EVAL
        is_fold = (self._folds or self._has_own_folds) and _FOLD.fullmatch(split)
        return TRAIN if is_fold or role(split) == TRAIN else split

    def _point(self, key: str) -> float:
        return stable_hash(key, b"split") / 2**63 * self._edges[-1]

    def _fill(self, name: str, notes: Warnings) -> list[str]:
        """Moves in the group whose hash came nearest. Returns the split that it empties, if any."""
        counts = dict(self._db.execute("SELECT split, count(*) FROM groups GROUP BY 1"))
        middle = self._edges[self._names.index(name)] - self._weights[name] / 2
        choices = (
            (counts[split] == 1, abs(self._point(key) - middle), key, split)
            for key, split in self._db.execute("SELECT key, split FROM groups")
            if counts[split] > 1 or self._weights[split] < self._weights[name]
        )
        if (best := min(choices, default=None)) is None:
            return []
        was_last, _, key, donor = best
        self._moved[key] = name
        self._db.execute("UPDATE groups SET split = ? WHERE key = ?", (name, key))
        message = f"Given a {self._by} from another split, as they would have been empty"
        notes.add("filled-split", message, f"{name} ({key})")
        return [donor] if was_last else []

    def _balance_folds(self, folds: int) -> None:
        """Gives each group, the longest first, to the fold that has the least so far."""
        (count,) = self._db.execute("SELECT count(*) FROM groups").fetchone()
        if count < folds:
            raise CorpusError(
                f"folds is {folds}, but there are only {counted(count, 'group')} by {self._by} to "
                "share among them. Lower folds (--folds), or change split_by (--split-by)."
            )
        loads = [(0.0, 0, number) for number in range(1, folds + 1)]
        self._db.execute(
            "CREATE TABLE ranked AS SELECT key, seconds FROM groups ORDER BY seconds DESC, key"
        )
        for key, seconds in self._db.execute("SELECT key, seconds FROM ranked ORDER BY rowid"):
            load, groups, number = loads[0]
            heapq.heapreplace(loads, (load + seconds, groups + 1, number))
            self._db.execute("UPDATE groups SET split = ? WHERE key = ?", (f"fold{number}", key))
