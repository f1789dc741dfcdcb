"""Turns CTC's frames into text, helped by how the training transcripts were spelled."""

import collections
import functools
import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

ORDER, _MOST_GRAMS = 8, 50_000
_DISCOUNT = 0.8
# How many spellings are kept, and the least probability of a character that is tried.
_BEAM, _LEAST = 12, 1e-3
# A bonus for each character, in units of the weight. Without it, short texts are favoured.
_BONUS = 1.5
# The start of a longer spelling is settled, so that a frame's cost does not grow with the text.
_LONGEST_OPEN = 200


def count_grams(texts: Iterable[str]) -> dict[str, int]:
    """Counts the runs of up to `ORDER` characters. Of too many, it keeps the commonest."""

    def commonest(count: int) -> dict[str, int]:
        return dict(heapq.nlargest(count, grams.items(), key=lambda g: (g[1], -len(g[0]), g[0])))

    grams: collections.Counter[str] = collections.Counter()
    for text in map(" {} ".format, texts):
        for size in range(1, ORDER + 1):
            grams.update(text[start : start + size] for start in range(len(text) - size + 1))
        if len(grams) > 8 * _MOST_GRAMS:
            grams = collections.Counter(commonest(4 * _MOST_GRAMS))
    return commonest(_MOST_GRAMS)


class CharacterModel:
    """The chance of a character after some others, by interpolated absolute discounting."""

    def __init__(self, grams: Mapping[str, int]) -> None:
        self.grams = grams
        self._totals, self._kinds = collections.Counter[str](), collections.Counter[str]()
        for gram, count in grams.items():
            self._totals[gram[:-1]] += count
            self._kinds[gram[:-1]] += 1
        self.chance = functools.lru_cache(_MOST_GRAMS)(self._chance)

    def _chance(self, gram: str) -> float:
        before = gram[:-1]
        shorter = self.chance(gram[1:]) if before else 1 / (self._kinds[""] + 1)
        if not (seen := self._totals[before]):
            return shorter
        # What followed in runs that were too rare to keep goes to the shorter context too.
        total = max(seen, self.grams.get(before, 0))
        spare = total - seen + _DISCOUNT * self._kinds[before]
        return (max(self.grams.get(gram, 0) - _DISCOUNT, 0) + spare * shorter) / total


def likeliest_frames(pieces: Iterable[np.ndarray], characters: Sequence[str]) -> str:
    """Takes the likeliest output at each frame."""
    symbols, last, parts = ["", *characters], 0, []
    for probabilities in pieces:
        best = np.concatenate([[last], probabilities.argmax(1)])
        parts.append("".join(symbols[n] for n in best[1:][best[1:] != best[:-1]]))
        last = best[-1]
    return "".join(parts)


def beam_search(
    pieces: Iterable[np.ndarray], characters: Sequence[str], model: CharacterModel, weight: float
) -> str:
    """Searches for the text that is likeliest under both the frames and the character model."""

    def prior(text: str) -> float:
        return float((model.chance(text[-ORDER:]) * math.exp(_BONUS)) ** weight)

    # For each spelling, its chance of ending in a blank, and in its last character.
    beams: dict[str, Any] = {" ": (1.0, 0.0)}
    settled = []
    for frame in (frame for piece in pieces for frame in piece):
        likely = np.flatnonzero(frame[1:] > _LEAST).tolist()
        tried = heapq.nlargest(_BEAM, ((float(frame[n + 1]), characters[n]) for n in likely))
        blank = max(float(frame[0]), 1e-30)
        grown: dict[str, list[float]] = collections.defaultdict(lambda: [0.0, 0.0])
        for text, (in_blank, in_last) in beams.items():
            grown[text][0] += (in_blank + in_last) * blank
            for chance, character in tried:
                if character != text[-1]:
                    grown[text + character][1] += (
                        (in_blank + in_last) * chance * prior(text + character)
                    )
                elif character == " ":
                    grown[text][1] += (in_blank + in_last) * chance
                else:
                    grown[text][1] += in_last * chance
                    grown[text + character][1] += in_blank * chance * prior(text + character)
        kept = heapq.nlargest(_BEAM, grown.items(), key=lambda item: sum(item[1]))
        best, top = kept[0][0], sum(kept[0][1])
        cut = _LONGEST_OPEN // 2 if len(best) > _LONGEST_OPEN else 0
        settled += [best[:cut]] if cut else []
        beams = {
            text[cut:]: (a / top, b / top)
            for text, (a, b) in kept
            if text[:cut] == best[:cut] and len(text) > cut and a + b > 1e-9 * top
        }
    ending = max(beams, key=lambda t: sum(beams[t]) * (1 if t[-1] == " " else prior(t + " ")))
    return "".join([*settled, ending])
