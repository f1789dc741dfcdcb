"""Groups a bundle's clips by the pass over a file that serves them."""

import json
from collections.abc import Iterator
from typing import IO

from tfx_audio.corpora.references import Reference

_MOST_HELD_BYTES = 65_536


class FileClips:
    """Clips of one file, in order of start. One recording may have millions, so they stay on disk.

    Each iteration moves the position of the file of references, so only one may run at a time.
    """

    def __init__(self, references: IO[bytes], first: Reference, start: int) -> None:
        self.first, self.count = first, 1
        self._references, self._start = references, start
        self._last, self._held = first, [first]

    def take(self, clip: Reference, stop: int) -> bool:
        """Adds the next clip, unless it needs another pass."""
        last = self._last
        is_alike = (clip.place, clip.channel, clip.in_samples) == (
            last.place,
            last.channel,
            last.in_samples,
        )
        if not is_alike or clip.start < last.start:
            return False
        self._last, self.count = clip, self.count + 1
        if stop - self._start < _MOST_HELD_BYTES:
            self._held.append(clip)
        return True

    def __iter__(self) -> Iterator[Reference]:
        if len(self._held) == self.count:
            return iter(self._held)
        self._references.seek(self._start)
        return (_parsed(self._references.readline()) for _ in range(self.count))


def by_file(references: IO[bytes]) -> Iterator[FileClips]:
    clips, at = None, 0
    while line := references.readline():
        clip, start, at = _parsed(line), at, at + len(line)
        if clips is None or not clips.take(clip, at):
            if clips:
                yield clips
                references.seek(at)
            clips = FileClips(references, clip, start)
    if clips:
        yield clips


def _parsed(line: bytes) -> Reference:
    return Reference.from_plain(json.loads(line))
