"""The values that number a view's labels, for a dataset that is saved from it to keep."""

import contextlib
import functools
from collections.abc import Iterable
from typing import Any

from tfx_audio.records import views
from tfx_audio.records.description import MOST_LABELS

_UNIQUE, _TRANSCRIPT = ("id", "source", "digest", "codec"), "text"


class _TooManyError(Exception):
    pass


def of_view(view: views.View) -> dict[str, Any]:
    """Returns the `classes` and `characters` of a description."""
    found: dict[str, dict[str, list[str]]] = {"classes": {}, "characters": {}}
    for name in filter(view.is_column, view.names):
        if name not in _UNIQUE and view.feature(name).dtype == "string":
            kind, symbols = (
                ("characters", views.characters_of) if name == _TRANSCRIPT else ("classes", set)
            )
            with contextlib.suppress(_TooManyError):
                found[kind][name] = sorted(view.vocabulary(name, _bounded(symbols)) - {""})
    return found


def _bounded(symbols: views.Symbols) -> views.Symbols:
    seen: set[str] = set()

    @functools.wraps(symbols, (), ())
    def bounded(texts: Iterable[str]) -> set[str]:
        seen.update(found := symbols(texts))
        if len(seen) > MOST_LABELS:
            raise _TooManyError
        return found

    return bounded
