"""Lets `run` give its steps a budget that is no part of their cache keys.

TFX redoes a step when any of its properties changes, but more memory or workers is no reason to.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

_given: contextvars.ContextVar[dict[str, Any]] = contextvars.ContextVar("budget")


def given() -> dict[str, Any]:
    """Returns `memory` and `workers` inside `applied`, and nothing outside it."""
    return _given.get({})


@contextlib.contextmanager
def applied(memory: int, workers: int | None) -> Iterator[None]:
    token = _given.set({"memory": memory, "workers": workers})
    try:
        yield
    finally:
        _given.reset(token)
