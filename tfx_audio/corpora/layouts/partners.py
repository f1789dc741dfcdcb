"""Pairs a text file with the recording that it describes."""

import itertools
import re
from collections.abc import Iterable, Iterator

from tfx_audio.corpora import names
from tfx_audio.corpora.file_kinds import AUDIO, kind_of
from tfx_audio.corpora.inventory import File, Inventory

_LAST_WORD = re.compile(r"[-_. ][^-_. /]*$")
# WebDataset names the parts of one sample k.audio.wav and k.cls.
PART = re.compile(r"\.[A-Za-z_]+$")
_MOST_NAMESAKES = 50


def recording_beside(inventory: Inventory, text: str) -> File | None:
    """Returns a.wav for a.txt or a.wav.txt, or else a.audio.wav."""
    stem = names.stem(text)
    if kind_of(stem) == AUDIO:
        return inventory.find(stem)
    twins = (f for f in inventory.with_stem(stem) if kind_of(f.name) == AUDIO)
    parts = (
        f for f in inventory.audio_starting(stem) if PART.fullmatch(names.stem(f.name), len(stem))
    )
    return next(twins, None) or next(parts, None)


def recording_of(inventory: Inventory, track: str) -> File | None:
    """Returns a.wav for a.Table.1.selections.txt or a_labels.txt too, in any folder."""
    found = (recording_named(inventory, stem, track) for stem in stems_of(track))
    return recording_beside(inventory, track) or next(filter(None, found), None)


def stems_of(track: str) -> Iterator[str]:
    """Yields the names that a track's recording may have, the longest first."""
    stem = names.stem(names.base(track))
    yield stem
    # Shortening stops at a number, since rec_2 is not a track of rec.wav.
    while (last := _LAST_WORD.search(stem)) and not re.fullmatch(r"[-_ ]\d+", last[0]):
        yield (stem := stem[: last.start()])


def recording_named(inventory: Inventory, name: str, text: str) -> File | None:
    """Returns the recording of this name, with or without its extension, nearest a text file."""
    found = inventory.named(name) if kind_of(name) == AUDIO else inventory.audio_named(name)
    return nearest(found, text)


def nearest(candidates: Iterable[File], name: str) -> File | None:
    """Returns the one file that shares the most folders with `name`, if there is one."""
    folders = set(name.split("/")[:-1])

    def distance(file: File) -> int:
        return len(folders ^ set(file.name.split("/")[:-1]))

    ranked = sorted(itertools.islice(candidates, _MOST_NAMESAKES), key=distance)
    is_tie = len(ranked) > 1 and distance(ranked[0]) == distance(ranked[1])
    return ranked[0] if ranked and not is_tie else None


def transcripts_elsewhere(inventory: Inventory, audio: str) -> Iterator[File]:
    """Yields the transcript that a parallel tree has for a recording, if it has one.

    It may serve several microphones: txt/a/1.txt for wav/a/1_mic1.flac and wav/a/1_mic2.flac.
    """
    whole = names.stem(names.base(audio))
    last = _LAST_WORD.search(whole)
    stems = [whole, *([whole[: last.start()]] if last and last[0][1:2].isalpha() else [])]
    for stem, suffix in itertools.product(stems, ("txt", "lab")):
        text = nearest(inventory.named(f"{stem}.{suffix}"), audio)
        if text is None or recording_beside(inventory, text.name):
            continue
        if names.folder(text.name) == names.folder(audio):
            continue
        # The match must hold both ways: train/1.txt does not belong to test/1.wav.
        rival = nearest(inventory.audio_named(whole), text.name)
        if rival and rival.name == audio:
            yield text
            return
