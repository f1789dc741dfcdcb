"""Gives every clip of a corpus the same features, each of one type."""

import json
import math
import re
from typing import Any

from tfx_audio.common.errors import CorpusError

# Always text, so that a label such as 007 or 1.0 stays as it was written.
TEXT_FEATURES = ("label", "text", "speaker")
MAX_FEATURES = 1000

_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
_DECIMAL = re.compile(
    r"[-+]?(?:(?:0|[1-9]\d{0,17})(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?", re.ASCII
)
# Thousands are set apart unmistakably only when another mark starts the fraction.
_GROUPED = re.compile(r"-?\d{1,3}(?P<group>[,.'\s])\d{3}(?:(?P=group)\d{3})*(?!(?P=group))[.,]\d+")
_ORDER = ("int64", "float", "string")

Cell = tuple[str, int | float | None]


def cell(text: str, *, decimal_comma: bool = False) -> Cell:
    """Returns a table's text with the number that it spells, if any.

    Which of the two is stored depends on the rest of the column.
    """
    plain = text.replace("\N{MINUS SIGN}", "-")
    if grouped := _GROUPED.fullmatch(plain):
        plain = plain.replace(grouped["group"], "")
    if decimal_comma:
        plain = plain.replace(",", ".")
    if plain.lower() == "nan":
        return text, math.nan
    if _INTEGER.fullmatch(plain):
        return text, int(plain)
    # A leading plus with no fraction is how telephone numbers are written.
    is_number = _DECIMAL.fullmatch(plain) and not (plain[0] == "+" and plain[1:].isdigit())
    return text, float(plain) if is_number else None


def as_text(value: Any) -> str:
    if isinstance(value, tuple):
        value = value[0]
    if not isinstance(value, str):
        value = "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
    return str(value.encode(errors="backslashreplace").decode())


def as_number(value: Any) -> int | float | None:
    number = value[1] if isinstance(value, tuple) else value
    if isinstance(number, int) and abs(number) >= 2**63:
        return None
    return number if isinstance(number, int | float) else None


class Columns:
    """Sees every clip's features, then fills in and converts each clip's."""

    def __init__(self) -> None:
        self._types: dict[str, str] = {}
        self._filled: dict[str, int] = {}
        self._numeric: dict[str, int] = {}
        self._clips = 0

    def see(self, features: dict[str, Any]) -> None:
        self._clips += 1
        for name, value in features.items():
            known = self._types.setdefault(name, "string" if name in TEXT_FEATURES else "int64")
            if value is None or value == "" or value == ("", None):
                continue
            self._filled[name] = self._filled.get(name, 0) + 1
            number = None if name in TEXT_FEATURES else as_number(value)
            self._numeric[name] = self._numeric.get(name, 0) + (number is not None)
            if known != "string":
                found = (
                    "string" if number is None else "int64" if isinstance(number, int) else "float"
                )
                self._types[name] = max(known, found, key=_ORDER.index)
        if len(self._types) > MAX_FEATURES:
            raise CorpusError(
                f"The corpus has more than {MAX_FEATURES:,} different columns, such as "
                f"{next(reversed(self._types))!r}. Keep only those that you need."
            )

    def nearly_numeric(self) -> list[str]:
        """Names the columns that are stored as text although most of their values are numbers."""
        texts = [name for name, kind in self._types.items() if kind == "string"]
        return [
            name for name in texts if 2 * self._numeric.get(name, 0) > self._filled.get(name, 0)
        ]

    def types(self) -> dict[str, str]:
        """Returns each feature's type. Whole numbers with gaps become floats, to hold NaN."""
        types = {}
        for name, kind in sorted(self._types.items()):
            filled = self._filled.get(name, 0)
            has_gaps = kind == "int64" and filled < self._clips
            types[name] = "string" if not filled else "float" if has_gaps else kind
        return types


def convert(features: dict[str, Any], types: dict[str, str]) -> dict[str, Any]:
    converted: dict[str, Any] = {}
    for name, kind in types.items():
        value = features.get(name)
        if kind == "string":
            converted[name] = as_text(value)
        elif (number := as_number(value)) is None:
            converted[name] = math.nan
        else:
            converted[name] = float(number) if kind == "float" else int(number)
    return converted
