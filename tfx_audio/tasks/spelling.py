"""Turns CTC's frames into text, helped by how the training transcripts were spelled."""

import collections
import functools
import heapq
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfx_audio.tasks.model_card import ModelCard

ORDER, _MOST_GRAMS = 8, 50_000
_DISCOUNT = 0.8
# How many spellings are kept, and the least probability of a character that is tried.
_BEAM, _LEAST = 12, 1e-3
# A bonus for each character, in units of the weight. Without it, short texts are favoured.
_BONUS = 1.5
# The start of a longer spelling is settled, so that a frame's cost does not grow with the text.
_LONGEST_OPEN = 200
_PAUSE_SECONDS = 0.96
_APOSTROPHE = re.compile("['\N{RIGHT SINGLE QUOTATION MARK}\N{MODIFIER LETTER APOSTROPHE}]")


def count_grams(texts: Iterable[str]) -> dict[str, int]:
    """Counts the runs of up to `ORDER` characters. Of too many, it keeps the commonest.

    A run that only one transcript has is left out, or that one could be rebuilt from the counts.
    A transcript that is repeated is still one.
    """

    def commonest(count: int) -> dict[str, int]:
        return dict(heapq.nlargest(count, grams.items(), key=lambda g: (g[1], -len(g[0]), g[0])))

    grams: collections.Counter[str] = collections.Counter()
    # For each run, the hash of the one transcript that has it; None once a second has.
    owners: dict[str, int | None] = {}
    for text in map(" {} ".format, texts):
        sizes, owner = range(1, ORDER + 1), hash(normalized(text))
        found = [text[at : at + size] for size in sizes for at in range(len(text) - size + 1)]
        grams.update(found)
        for gram in found:
            if owners.setdefault(gram, owner) != owner:
                owners[gram] = None
        if len(grams) > 8 * _MOST_GRAMS:
            grams = collections.Counter(commonest(4 * _MOST_GRAMS))
            owners = {gram: owners[gram] for gram in grams}
    grams = collections.Counter({gram: n for gram, n in grams.items() if owners[gram] is None})
    return commonest(_MOST_GRAMS)


def normalized(text: str) -> str:
    """Returns the words, without what cannot be heard: letter case and punctuation."""
    text = _APOSTROPHE.sub("", unicodedata.normalize("NFKC", text).casefold())
    # A mark between digits changes the number.
    letters = (
        c if unicodedata.category(c)[0] != "P" or c in "%&#@" or _is_in_number(text, n) else " "
        for n, c in enumerate(text)
    )
    return " ".join("".join(letters).split())


def _is_in_number(text: str, place: int) -> bool:
    return text[max(place - 1, 0) : place].isdigit() and text[place + 1 : place + 2].isdigit()


def pause_frames(card: ModelCard) -> int | None:
    """Returns how many frames with no character make a pause, which ends an utterance."""
    return round(_PAUSE_SECONDS * card.sample_rate / card.framing.stride) if card.framing else None


def by_utterance(pieces: Iterable[np.ndarray], pause: int | None) -> Iterator[Iterator[np.ndarray]]:
    """Divides frames at pauses. A model that learnt from single clips spells no space there."""

    def numbered() -> Iterator[tuple[int, np.ndarray]]:
        number, last = 0, -math.inf
        for piece in pieces:
            # Where characters are, from the last one of the pieces before.
            places = np.r_[last, np.flatnonzero(piece.argmax(1)), len(piece)]
            ends = places[:-1] + 1 + (pause or math.inf)
            cuts = ends[(ends >= 0) & (ends <= places[1:]) & (ends < len(piece))].astype(int)
            yield from enumerate(np.split(piece, cuts), number)
            number, last = number + len(cuts), places[-2] - len(piece)

    grouped = itertools.groupby(numbered(), lambda pair: pair[0])
    return ((frames for _, frames in parts) for _, parts in grouped)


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
