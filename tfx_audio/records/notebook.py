"""Records as a notebook shows them."""

import html
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfx_audio.records import playback
from tfx_audio.records.decoder import AUDIO, Row

_LISTED_SECONDS, _SINGLE_SECONDS, _MOST_CHARACTERS = 6, 30, 200
_FIRST = (AUDIO, "id", "label", "labels", "event_labels", "text", "speaker")


def table_of(rows: Iterable[Row], names: Iterable[str]) -> str:
    """Returns a line for each record, with a player for its start."""
    names = _ordered(names)
    lines = [_line("td", (_cell(row, name, _LISTED_SECONDS) for name in names)) for row in rows]
    return f"<table>{_line('th', map(html.escape, names))}{''.join(lines)}</table>"


def show_single_records() -> None:
    """In IPython, gives a player to any dict of `audio` and its `sample_rate`.

    A record must stay a plain dict, since JAX and Grain do not look inside a subclass.
    """
    if shell := "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
        formatter = shell.display_formatter.formatters["text/html"]
        if dict not in formatter:
            formatter.for_type(dict, _record)


def _record(row: dict[Any, Any]) -> str | None:
    if "sample_rate" not in row or not playback.excerpt(row, 1):
        return None
    cells = ([html.escape(str(n)), _cell(row, n, _SINGLE_SECONDS)] for n in _ordered(row))
    return f"<table>{''.join(_line('td', pair) for pair in cells)}</table>"


def _ordered(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (*_FIRST, name).index(name))


def _line(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"


def _cell(row: Row, name: str, seconds: int) -> str:
    value = row[name]
    if name == AUDIO and "sample_rate" in row and (found := playback.excerpt(row, seconds)):
        shown, whole = (length / found[1] for length in (len(found[0]), len(value)))
        note = f" {shown:.3g} s of {whole:,.1f}" * (shown < whole)
        source = f"data:audio/wav;base64,{playback.wav_in_base64(*found)}"
        return f'<audio controls src="{source}"></audio>{note}'
    if isinstance(value, np.ndarray) and value.size > 8:
        value = f"{value.dtype} {list(value.shape)}"
    elif isinstance(value, float):
        value = f"{value:.6g}"
    elif isinstance(value, bytes | list):
        value = value[: _MOST_CHARACTERS + 1]
    text = str(value)
    return html.escape(text[:_MOST_CHARACTERS]) + "…" * (len(text) > _MOST_CHARACTERS)
