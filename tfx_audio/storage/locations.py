"""Where a file's bytes are, inside or outside an archive."""

from typing import Any, NamedTuple

# How to get at a file's bytes.
FILE, TAR, ZIP, STREAM, PARQUET = "file", "tar", "zip", "stream", "parquet"


class FileLocation(NamedTuple):
    """Where a file's bytes are.

    Attributes:
        path: The file itself, or the archive or table that holds it.
        stamp: When `path` last changed.
        kind: FILE, or what `path` is. STREAM is a compressed tar, which cannot seek.
        offset: Where in an archive the member starts, or its row in a table.
        detail: What else that kind needs to open it.
    """

    path: str
    size: int
    stamp: int
    kind: str = FILE
    offset: int = 0
    detail: Any = None
