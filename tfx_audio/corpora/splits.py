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


def evaluation_split(names: Iterable[str]) -> str | None:
    """Returns the split that a pipeline evaluates on, if there is one."""
    ranked = sorted(names, key=lambda n: (_EVALUATION.index(n) if n in _EVALUATION else 9, n))
    return next((name for name in ranked if role(name) == EVAL), None)


def stable_hash(text: str, purpose: bytes) -> int:
    """Returns 63 bits that are the same on every machine, and unrelated between purposes."""
    data = unicodedata.normalize("NFC", text).encode()
    return int.from_bytes(hashlib.blake2b(data, digest_size=8, person=purpose).digest(), "big") >> 1


class HashSplitter:
    """Assigns by a key alone, so that a clip's split does not change as the corpus grows."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self._names = sorted(weights)
        self._edges = list(itertools.accumulate(weights[name] for name in self._names))

    @classmethod
    def holding_out(cls, fraction: float) -> "HashSplitter":
        return cls({TRAIN: 1 - fraction, EVAL: fraction})

    def __call__(self, key: str) -> str:
        point = stable_hash(key, b"split") / 2**63 * self._edges[-1]
        return self._names[min(bisect.bisect(self._edges, point), len(self._names) - 1)]
