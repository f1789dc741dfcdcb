"""Reads a corpus's text files."""

import codecs
import contextlib
import gzip
import io
import json
from collections.abc import Iterator
from typing import IO, Any, cast

from tfx_audio.common.checks import KIB, MIB
from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora import names
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.storage import archives

MAX_LINE_CHARACTERS = MIB
_BLOCK_BYTES, _START_CHARACTERS = 64 * KIB, 4 * KIB
# The last resort: it decodes any bytes, so it is chosen only if no other encoding fits.
_ANY_BYTES = "latin-1"


def decode(data: bytes, given: str | None) -> tuple[str, str]:
    """Returns text and its encoding: Unicode if it is that, else `given` or Windows-1252."""
    from bs4.dammit import UnicodeDammit

    # The library logs that it has failed if there is no text.
    if data in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16):
        return "", given or "utf-8"
    tried = [json.detect_encoding(data), given or "cp1252", _ANY_BYTES]
    found = UnicodeDammit(data, user_encodings=tried[bool(given) and data.isascii() :])
    return found.unicode_markup or "", found.original_encoding or "utf-8"


class Text:
    """One text file. It counts as used, and warns of its encoding, only once `use` is called."""

    def __init__(self, inventory: Inventory, file: File) -> None:
        self._inventory, self.file = inventory, file
        with self._open() as opened:
            sample, self._encoding = decode(_sample(opened), inventory.text_encoding)
        self.start = sample[:_START_CHARACTERS]

    def use(self) -> None:
        inventory, name, given = self._inventory, self.file.name, self._inventory.text_encoding
        inventory.mark_used(name)
        if "\0" in self.start.rstrip("\0\x1a\r\n"):
            message = "They hold zero bytes, as UTF-16 with no mark does; see --text-encoding"
            inventory.notes.add("zero-bytes", message, name)
        elif self._encoding.startswith("utf"):
            if given and not given.startswith("utf"):
                message = f"Read as the Unicode that they are, and not as --text-encoding {given}"
                inventory.notes.add("unicode", message, name)
        elif self._encoding != given:
            inventory.notes.add(
                "encoding",
                "Not Unicode, so read as Windows-1252; if that garbles them, give --text-encoding",
                name,
            )

    def whole(self) -> str:
        """Returns a small file's text."""
        if self.file.place.size <= _START_CHARACTERS:
            return self.start
        with self._open() as opened:
            return decode(opened.read(), self._inventory.text_encoding)[0]

    def lines(self, longest: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
        """Yields the lines, each ending in "\\n" whatever it ended in."""
        name, number = self.file.name, 0
        encoding = self._encoding
        if encoding == _ANY_BYTES:
            encoding = self._inventory.text_encoding or "cp1252"
        with self._open() as opened:
            text = io.TextIOWrapper(cast(Any, opened), encoding)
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
                raise EncodingError(
                    f"{name} is not text in {encoding}. Name its encoding with text_encoding "
                    "(--text-encoding), or save it as UTF-8."
                ) from None

    def pairs(self) -> Iterator[tuple[str, str]]:
        """Yields the first word and the rest of each line, as Kaldi and LibriSpeech write them."""
        for line in self.lines():
            if words := line.split(maxsplit=1):
                yield words[0], "".join(words[1:]).strip()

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


def _sample(file: IO[bytes]) -> bytes:
    """Returns a file's first block and its first that is not ASCII, ending on a whole character."""
    first = block = file.read(_BLOCK_BYTES)
    while block and block.isascii():
        block = file.read(_BLOCK_BYTES)
    sample = bytearray(first if block is first else first + block)
    while not sample[-2:].isascii() and len(sample) < MIB and (more := file.read(4)):
        sample += more
    return bytes(sample)
