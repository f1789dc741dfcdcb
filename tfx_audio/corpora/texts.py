"""Reads a corpus's text files."""

import contextlib
import gzip
import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any, cast

from tfx_audio.common.checks import KIB, MIB
from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora import names
from tfx_audio.corpora.file_kinds import is_audio_name
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.storage import archives

MAX_LINE_CHARACTERS = MIB
_START_BYTES = 4 * KIB


class Text:
    """One text file. It counts as used only once `use` is called.

    Attributes:
        start: Its first lines, for telling what it is. What cannot be decoded there is replaced.
    """

    def __init__(self, inventory: Inventory, file: File) -> None:
        self._inventory, self.file = inventory, file
        with self._open() as opened:
            head = opened.read(_START_BYTES)
        # UTF-16 and UTF-8 with a mark say what they are.
        stated = json.detect_encoding(head)
        self._encoding = (inventory.text_encoding or stated) if stated == "utf-8" else stated
        self.start = head.decode(self._encoding, "replace")

    def use(self) -> None:
        self._inventory.mark_used(self.file.name)
        if "\0" in self.start.rstrip("\0\x1a\r\n\ufffd"):
            raise self._not_text()

    def whole(self) -> str:
        """Returns a small file's text."""
        with self._open() as opened:
            try:
                return opened.read().decode(self._encoding)
            except UnicodeError:
                raise self._not_text() from None

    def lines(self, longest: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
        """Yields the lines, each ending in "\\n" whatever it ended in."""
        name, number = self.file.name, 0
        with self._open() as opened:
            text = io.TextIOWrapper(cast(Any, opened), self._encoding)
            try:
                while line := text.readline(longest + 1):
                    number += 1
                    if len(line) > longest:
                        raise CorpusError(
                            f"{name}, line {number}: longer than the limit of {longest:,} "
                            "characters. Write one clip to a line."
                        )
                    yield line.lstrip("\ufeff").replace("\x1a", "").replace("\0", "")
            except UnicodeError:
                raise self._not_text() from None

    def names_audio(self) -> bool:
        """Says whether its start names a recording, so that it must not be passed over."""
        words = filter(None, re.split(r'[,;|"\s]', self.start))
        return any(is_audio_name(w) or next(self._inventory.audio_named(w), None) for w in words)

    def pairs(self) -> Iterator[tuple[str, str]]:
        """Yields the first word and the rest of each line, as Kaldi and LibriSpeech write them."""
        for line in self.lines():
            if words := line.split(maxsplit=1):
                yield words[0], "".join(words[1:]).strip()

    def _not_text(self) -> "EncodingError":
        return EncodingError(
            f"{self.file.name} is not text in {self._encoding}. Save it as UTF-8, or name its "
            "encoding with text_encoding (--text-encoding), such as cp1252, cp1251 or gbk."
        )

    @contextlib.contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self._inventory.open(self.file) as opened:
            is_packed = names.suffix(self.file.name) == "gz"
            try:
                yield cast(IO[bytes], gzip.GzipFile(fileobj=opened)) if is_packed else opened
            except archives.READ_ERRORS as error:
                if not is_packed:
                    raise
                raise CorpusError(
                    f"{self.file.name} is cut short or is not gzip ({error}). Download it again."
                ) from None


class EncodingError(CorpusError):
    """A file is not text in the encoding that was tried."""


def used(inventory: Inventory, file: File) -> Text:
    text = Text(inventory, file)
    text.use()
    return text
