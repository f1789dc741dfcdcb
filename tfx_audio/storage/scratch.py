"""A database for listings, which grow with the corpus and so belong on disk."""

import sqlite3


def database(schema: str) -> sqlite3.Connection:
    """Opens a database that uses at most 8 MiB of memory and vanishes when closed."""
    connection = sqlite3.connect("")
    connection.executescript(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA temp_store = FILE;"
        f"PRAGMA cache_size = -8192; {schema}"
    )
    return connection
