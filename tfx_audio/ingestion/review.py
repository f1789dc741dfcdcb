"""Reads back what is about to be published, for the summary and to check it."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence

from tfx_audio.corpora.options import CorpusOptions
from tfx_audio.ingestion import leaks
from tfx_audio.ingestion.census import LIST_LABELS, Census
from tfx_audio.records import layout, table
from tfx_audio.records.decoder import Row
from tfx_audio.records.description import Description
from tfx_audio.records.publish import Publisher
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.records.warnings import Warnings
from tfx_audio.storage import files, scratch

_LEAK = "leak"


def reviewed(
    description: Description,
    publisher: Publisher,
    kept: Mapping[str, SplitReader],
    options: CorpusOptions,
) -> Description:
    """Counts the records' labels and speakers, and warns of audio that is in two splits.

    Every split is staged, except those that are `kept` from another dataset.
    """
    splits, notes = description.splits, Warnings()
    notes.merge(w for w in description.warnings if w.kind not in (_LEAK, LIST_LABELS))

    def rows_of(split: str, columns: Sequence[str]) -> Iterator[Row]:
        if split in kept:
            return kept[split].small_features(columns)
        path = files.join(publisher.staging, layout.table_name(split))
        return table.read_file(publisher.storage, path, splits[split], columns)

    features = set.intersection(*({*table.columns(split.features)} for split in splits.values()))
    compared = sorted(features & {*leaks.COLUMNS})
    # The largest split comes last, so that it is never copied into the database.
    order = sorted(splits, key=lambda name: splits[name].records)
    with scratch.as_storage_errors(), contextlib.closing(leaks.KnownAudio()) as known:
        for earlier, name in itertools.pairwise(order if "digest" in compared else ()):
            known.add(rows_of(earlier, compared))
            for row, duplicate in known.with_duplicates(rows_of(name, compared)):
                if duplicate:
                    message = "The same audio is in two splits; remove one, or see --split-by"
                    notes.add(_LEAK, message, f"{row.get('id')} and {duplicate}")
    census = Census(features, options)
    for name in splits if census.columns else ():
        for row in rows_of(name, census.columns):
            census.see(name, row)
    reading = census.added_to(description.reading, notes)
    return dataclasses.replace(description, reading=reading, warnings=list(notes))
