"""Which split a clip belongs to."""

import bisect
import hashlib
import itertools
import re
import unicodedata
from collections.abc import Iterable, Mapping

TRAIN, EVAL = "train", "eval"
_EVALUATION = ("eval", "dev", "validation", "valid", "val")
_SPLIT_WORDS = "train|training|test|testing|eval|evaluation|dev|validation|valid|val"
_SPLIT_FOLDER = re.compile(rf"(?:{_SPLIT_WORDS})(?:[-_][a-z0-9_-]+|\d*)", re.IGNORECASE)


def is_split_name(name: str) -> bool:
    """Says whether a folder's name is a split's, such as "dev" or "train-clean-100"."""
    return _SPLIT_FOLDER.fullmatch(name) is not None


def split_in_name(stem: str) -> str | None:
    """Finds the split in a file name such as "ASR_train" or "dev-00001-of-00004"."""
    stem = re.sub(r"[-_.]\d+(-of-\d+.*)?$", "", stem.lower()) if "-of-" in stem else stem.lower()
    words = [word for word in re.split(r"[-_. ]", stem) if re.fullmatch(_SPLIT_WORDS, word)]
    return words[0] if len(words) == 1 else None


def folder_name(split: str) -> str | None:
    """Returns a corpus's name for a split in a form that can name a folder, if it has one."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", split).strip("_-")[:100]
    return name.lower() if is_split_name(name) else name or None


def role(split: str) -> str:
    """Returns "train", "eval" or "test" for a corpus's own split, or else its name."""
    word = re.split(r"[-_\d]", split.lower())[0]
    if word in (*_EVALUATION, "evaluation"):
        return EVAL
    return {"training": TRAIN, TRAIN: TRAIN, "testing": "test", "test": "test"}.get(word, split)


def stable_hash(text: str, purpose: bytes) -> int:
    """Returns 63 bits that are the same on every machine, and unrelated between purposes."""
    data = unicodedata.normalize("NFC", text).encode()
    return int.from_bytes(hashlib.blake2b(data, digest_size=8, person=purpose).digest(), "big") >> 1


class SplitPolicy:
    """Chooses the splits of a corpus's clips, and of a dataset's records, by the same rules.

    Args:
        own: The splits that the input has.
        weights: The user's `splits`, which are assigned anew.
        hold_out: Set by a pipeline, which needs splits named `train` and `eval` and must not
            touch a test split. It is the share of `train` to evaluate on if the input has no
            split for that.
    """

    def __init__(
        self, own: Iterable[str], weights: Mapping[str, float] | None, hold_out: float | None
    ) -> None:
        self._in_pipeline, self._has_weights = hold_out is not None, bool(weights)
        ranked = sorted(own, key=lambda n: (_EVALUATION.index(n) if n in _EVALUATION else 9, n))
        self._evaluation = next((name for name in ranked if role(name) == EVAL), None)
        if not weights and hold_out and not self._evaluation:
            weights = {TRAIN: 1 - hold_out, EVAL: hold_out}
        self._weights = weights or {}
        self._names = sorted(self._weights)
        self._edges = list(itertools.accumulate(self._weights[name] for name in self._names))

    def whole(self, own: str) -> str | None:
        """Returns where all of an input's split goes; None if its clips are assigned one by one."""
        if self._in_pipeline and role(own) == "test":
            return own
        if self._has_weights or (self._weights and role(own) == TRAIN):
            return None
        if self._in_pipeline and role(own) == TRAIN:
            return TRAIN
        return EVAL if self._in_pipeline and own == self._evaluation else own

    def by_key(self, key: str) -> str:
        """Assigns by a key alone, so that a clip's split does not change as the corpus grows."""
        point = stable_hash(key, b"split") / 2**63 * self._edges[-1]
        return self._names[min(bisect.bisect(self._edges, point), len(self._names) - 1)]
