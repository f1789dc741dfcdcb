"""Keeps one label, or one speaker, from becoming two by the way that it is spelled."""

import contextlib
import functools
import unicodedata
from typing import Any

from tfx_audio.common.errors import CorpusError
from tfx_audio.ingestion.splitting.groups import LABEL_FEATURES, texts
from tfx_audio.storage import scratch

NAMING_FEATURES = (*LABEL_FEATURES, "speaker")


def composed(value: Any) -> Any:
    """Gives a cell, or a list of them, Unicode's composed form. A Mac's file names lack it."""
    if isinstance(value, str):
        return value if value.isascii() else unicodedata.normalize("NFC", value)
    return type(value)(map(composed, value)) if isinstance(value, list | tuple) else value


class CaseCheck(contextlib.AbstractContextManager["CaseCheck"]):
    """Raises at two labels, or two speakers, that differ in letter case alone."""

    def __init__(self) -> None:
        self._db = scratch.database(
            "CREATE TABLE seen (noun, folded, text, id, PRIMARY KEY (noun, folded)) WITHOUT ROWID"
        )
        self._id = ""
        self._check = functools.lru_cache(maxsize=4096)(self._checked)

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def see(self, id_: str, features: dict[str, Any]) -> None:
        self._id = id_
        for name in NAMING_FEATURES:
            if value := features.get(name):
                for text in [value] if type(value) is str else texts(value):
                    self._check("speaker" if name == "speaker" else "label", text)

    def _checked(self, noun: str, text: str) -> None:
        key = noun, text.casefold()
        self._db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, ?, ?)", (*key, text, self._id))
        query = "SELECT text, id FROM seen WHERE noun = ? AND folded = ?"
        first, first_id = self._db.execute(query, key).fetchone()
        if first != text:
            raise CorpusError(
                f"The {noun}s {first!r} ({first_id}) and {text!r} ({self._id}) differ only in "
                f"letter case. Spell them alike, or if they are two {noun}s, pass case_sensitive "
                "(--case-sensitive)."
            )
