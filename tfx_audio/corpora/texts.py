"""Reads text files in whichever encoding they were saved."""

import codecs
import io
from collections.abc import Iterator
from typing import IO, Any, cast

from tfx_audio.common.checks import MIB
from tfx_audio.common.errors import CorpusError

MAX_LINE_CHARACTERS = MIB

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
FALLBACK_ENCODING = "cp1252"


def encoding_of(file: IO[bytes]) -> str:
    """Names a file's encoding. What is not Unicode is taken for Windows-1252, as Excel saves."""
    file.seek(0)
    chunk = file.read(MIB)
    for mark, name in _MARKS:
        if chunk.startswith(mark):
            return name
    head = chunk[:512]
    if head.count(0) > len(head) // 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        while chunk:
            decoder.decode(chunk)
            chunk = file.read(MIB)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return FALLBACK_ENCODING
    return "utf-8"


def decode(data: bytes) -> str:
    return data.decode(encoding_of(io.BytesIO(data)), errors="replace")


def lines(file: IO[bytes], name: str, encoding: str) -> Iterator[str]:
    """Yields a file's lines from its start, each ending in "\\n" whatever it ended in."""
    file.seek(0)
    text = io.TextIOWrapper(cast(Any, file), encoding)
    number = 0
    try:
        while line := text.readline(MAX_LINE_CHARACTERS + 1):
            number += 1
            if len(line) > MAX_LINE_CHARACTERS:
                raise CorpusError(
                    f"{name}, line {number}: longer than the limit of {MAX_LINE_CHARACTERS:,} "
                    "characters. Write one clip to a line."
                )
            yield line.lstrip("\ufeff").replace("\x1a", "").replace("\0", "")
    except UnicodeDecodeError:
        raise CorpusError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        ) from None
    finally:
        if not file.closed:
            text.detach()
