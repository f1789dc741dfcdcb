"""Values as cells of a table that a spreadsheet may open."""

import json
from typing import Any

import numpy as np


def spreadsheet_safe(value: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula, and spells out NUL, which CSV lacks."""
    if not isinstance(value, str):
        if isinstance(value, dict):
            return json.dumps(value, ensure_ascii=False)
        is_list = isinstance(value, list) or np.ndim(value)
        return json.dumps(list(value), ensure_ascii=False, default=float) if is_list else value
    is_formula = value.lstrip()[:1] in tuple("=+-@") or value[:1] in tuple("\t\r\n")
    return "'" * is_formula + value.replace("\0", r"\x00")
