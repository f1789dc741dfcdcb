"""A database for listings, which grow with the corpus and so belong on disk."""

import contextlib
import errno
import os
import re
import sqlite3
from collections.abc import Iterator


def database(schema: str) -> sqlite3.Connection:
    """Opens a database that uses at most 5 MiB of memory and vanishes when closed."""
    connection = sqlite3.connect("")
    connection.executescript(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA temp_store = FILE;"
        f"PRAGMA cache_size = -5120; {schema}"
    )
    return connection


@contextlib.contextmanager
def as_storage_errors() -> Iterator[None]:
    """Turns a scratch database's lack of room into the OSError that any other file gives."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if not re.search("disk|unable to open", str(error)):
            raise
        folder = os.environ.get("SQLITE_TMPDIR") or os.environ.get("TMPDIR") or "/var/tmp"
        message = f"No room for temporary files in {folder} ({error}); TMPDIR chooses the folder"
        raise OSError(errno.ENOSPC, message) from None
