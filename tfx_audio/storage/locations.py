"""Where a file's bytes are, inside or outside an archive."""

from typing import Any, NamedTuple

# How to get at a file's bytes.
FILE, TAR, ZIP, STREAM, PARQUET, SPOOL = "file", "tar", "zip", "stream", "parquet", "spool"


class Entry(NamedTuple):
    """A file. In a listing, `name` is relative to the folder listed and uses "/".

    Attributes:
        stamp: When it last changed.
        version: Differs once the file has been written again, whatever its size and stamp.
    """

    name: str
    size: int
    stamp: int
    version: str = ""


class FileLocation(NamedTuple):
    """Where a file's bytes are.

    Attributes:
        path: The file itself, or the archive or table that holds it.
        stamp: When `path` last changed.
        kind: FILE, or what `path` is. STREAM is a compressed tar, which cannot seek. SPOOL
            is a file of ours that holds audio which was given in memory.
        offset: Where in an archive the member starts, or its row in a table.
        detail: What else that kind needs to open it.
        version: That of `path` when it was listed, if offsets into it must stay true.
    """

    path: str
    size: int
    stamp: int
    kind: str = FILE
    offset: int = 0
    detail: Any = None
    version: str = ""
