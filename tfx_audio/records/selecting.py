"""Turns what users give to `where` and `select` into the positions of records."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfx_audio.common.errors import OptionError
from tfx_audio.records.columns import python_values
from tfx_audio.records.views import Selected, View

_STEP = 1 << 16


class _Columns(dict[str, list[Any]]):
    """The columns of some records, each read when a row is first asked for it."""

    def __init__(self, view: View, positions: np.ndarray) -> None:
        self.view, self.positions = view, positions

    def __missing__(self, name: str) -> list[Any]:
        self.view.require_column(name)
        values = self[name] = python_values(self.view.take(name, self.positions))
        return values


class TableRow(Mapping[str, Any]):
    """A record's small features."""

    __slots__ = ("_columns", "_number")

    _columns: _Columns
    _number: int

    def __getitem__(self, name: str) -> Any:
        return self._columns[name][self._number]

    def __contains__(self, name: Any) -> bool:
        return self._columns.view.is_column(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, self._columns.view.names)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


def table_rows(view: View, positions: np.ndarray) -> Iterator[TableRow]:
    columns = _Columns(view, positions)
    for number in range(len(positions)):
        # Quicker than an __init__, which would be a fifth of the time of `where`.
        row = TableRow()
        row._columns, row._number = columns, number
        yield row


def matching(view: View, predicate: Callable[[Mapping[str, Any]], Any]) -> Iterator[np.ndarray]:
    if not callable(predicate):
        raise OptionError(
            f"where was given a {type(predicate).__name__}. Give a function of a row, such as "
            "lambda row: row['label'] == 'dog'. For positions or a mask, use select."
        )
    for positions in view.chunks():
        verdicts = map(bool, map(predicate, table_rows(view, positions)))
        yield positions[np.fromiter(verdicts, bool, len(positions))]


def chosen(view: View, given: Any) -> Iterator[np.ndarray]:
    """Yields the positions in a slice, a mask or a sequence of them."""
    if isinstance(given, slice):
        given = range(*given.indices(view.count))
    elif hasattr(given, "iloc") and np.ndim(given) == 1 and str(given.dtype).startswith("bool"):
        given = in_record_order(given, view, "The mask").astype(bool)
    positions = given if isinstance(given, range) else np.asarray(given)
    if isinstance(positions, np.ndarray):
        if positions.ndim != 1 or (positions.dtype.kind not in "biu" and positions.size):
            raise OptionError(
                f"select was given a {type(given).__name__} that is not a list of positions. Give "
                "whole numbers, a slice, a mask of booleans, or the names of features."
            )
        if positions.dtype == bool:
            if len(positions) != view.count:
                raise OptionError(
                    f"The mask has {len(positions):,} entries, but there are {view.count:,} "
                    "records. Make it from this view's own table."
                )
            positions = np.flatnonzero(positions)
    for start in range(0, len(positions), _STEP):
        chunk = np.array(positions[start : start + _STEP], np.int64)
        if len(wrong := chunk[(chunk < -view.count) | (chunk >= view.count)]):
            raise out_of_range(int(wrong[0]), view)
        yield chunk % view.count


def in_record_order(series: Any, view: View, name: str) -> np.ndarray:
    """Returns a pandas Series's values by its index, of the records' positions or their ids."""
    index, values = series.index, series.to_numpy()
    # A filtered table keeps its rows' order, and their old numbers.
    if len(index) != view.count or (index.dtype.kind in "iu" and index.is_monotonic_increasing):
        return values
    # Numbers in another order are positions only if the view has not been reordered to match.
    places = (
        index.get_indexer(np.arange(view.count)) if index.is_unique and view.is_ordered else [-1]
    )
    if -1 in places and index.is_unique and view.is_column("id"):
        places = index.get_indexer([id_ for ids in view.column("id") for id_ in python_values(ids)])
    if -1 in places:
        raise OptionError(
            f"{name} has an index that does not say which record each value is for. Index it by "
            "id, or give its .to_numpy() if it is in the records' order."
        )
    return values[places]


def out_of_range(position: int, view: View) -> IndexError:
    return IndexError(f"Record {position:,} is out of range: there are {view.count:,}.")


def in_splits(view: View, names: Sequence[str]) -> View:
    """Returns those of a view's records that come from these splits."""
    held = [reader.split for reader in view.readers]
    if unknown := [name for name in names if name not in held]:
        raise OptionError(
            f"split is {unknown[0]!r}, but the Records given come from "
            f"{' and '.join(map(repr, dict.fromkeys(held)))}. Leave out split, or open that one."
        )
    if (is_wanted := np.isin(held, names)).all():
        return view
    chunks = view.chunks(for_table=False)
    return Selected(view, (chunk[is_wanted[view.places(chunk)[0]]] for chunk in chunks))
