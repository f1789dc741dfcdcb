"""Saves the records of a view as a dataset, or into one."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any

from tfx_audio.common import checks
from tfx_audio.common.errors import CorpusError, OptionError
from tfx_audio.records import copying, layout, numbering, table, views
from tfx_audio.records.columns import Column
from tfx_audio.records.description import Description, Feature
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.records.summary import Summary
from tfx_audio.records.views import View
from tfx_audio.records.write import extending, shard_options
from tfx_audio.storage import files

_GAPS: dict[str, Any] = {"string": "", "bool": False, "int64": -1}


def save(
    view: View,
    out: files.Path,
    *,
    split: str | None,
    shard_bytes: int | str,
    compression: str | None,
    overwrite: bool,
) -> Summary:
    """See `Records.save`."""
    shards = shard_options(shard_bytes, compression)
    if not view.count:
        raise CorpusError(f"The view of {view.place} has no records to save. Loosen its filters.")
    # A split that the view has emptied is replaced too, by nothing.
    names = {r.split for r in view.readers} if split is None else {checks.split_name(split)}

    def destinations() -> Iterator[str]:
        return view.stored_splits() if split is None else itertools.repeat(split, view.count)

    with extending(out, names if overwrite else {*destinations()}, overwrite) as (publisher, old):
        was = old.description if old else Description(made_by="write", splits={})
        kept = {name: had for name, had in was.splits.items() if not (overwrite and name in names)}
        splits = kept | copying.stage(view, destinations(), publisher, **shards)
        for name, other in _other_splits(view).items() if split is None else ():
            if name not in splits and name not in names:
                (copy,) = copying.stage(other, itertools.repeat(name), publisher, **shards).values()
                splits[name] = dataclasses.replace(copy, is_carried=True)
        numbers = numbering.of_view(view)
        for kind, found in numbers.items() if kept else ():
            for name, values in getattr(was, kind).items():
                found[name] = sorted({*values, *found.get(name, ())})
        publisher.commit(Description(made_by="write", splits=splits, **numbers), old)
        return Summary.of(layout.Dataset.open(publisher.root, publisher.storage))


def _other_splits(view: View) -> dict[str, View]:
    """Returns the splits that were passed over by default, with the view's features."""
    parts: dict[str, list[View]] = {}
    for reader in {reader.dataset.root: reader for reader in view.unnamed}.values():
        left_out = reader.features.keys() - view.names
        for name in reader.dataset.splits.keys() - {reader.split}:
            stored = views.Stored(SplitReader(reader.dataset, name))
            other: View = views.Projected(stored, (n for n in stored.names if n not in left_out))
            new = (column for column in view.names if column in view.added - {*other.names})
            gaps = {column: _gaps(view.feature(column), other) for column in new}
            _check_labels_agree(view, stored)
            parts.setdefault(name, []).append(views.Extended(other, gaps))
    return {name: views.Joined(found) for name, found in sorted(parts.items())}


def _gaps(feature: Feature, view: View) -> tuple[Feature, Column]:
    """Returns a column of the feature's type for records that it was not given to."""
    import pyarrow as pa

    gap = [] if feature.shape else _GAPS.get(feature.dtype, math.nan)
    kind = table.arrow_type(feature)
    return feature, Column(pa.array([gap] * len(chunk), kind) for chunk in view.chunks())


def _check_labels_agree(view: View, other: views.Stored) -> None:
    """Labels that were renamed in `train` alone would make every other split's look wrong."""
    for name in view.added & {"label", "labels", "event_labels"} & {*other.names}:
        if view.feature(name).dtype == other.feature(name).dtype == "string":
            now, was = (views.symbols_in(each.column(name), set) for each in (view, other))
            if not (now - other.vocabulary(name, set) and was - now - {""}):
                continue
        elif view.feature(name).is_like(other.feature(name)):
            continue
        splits = list(other.readers[0].dataset.splits)
        raise OptionError(
            f"{name!r} has new values in train, but {other.readers[0].split} would be saved with "
            f"its old ones. Open every split, as in Records(..., split={splits}), or name "
            "split='train' to save that alone."
        )
