"""Assigns stored records to new splits, and copies them there without decoding."""

import collections
import contextlib
import dataclasses
import hashlib
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tfx_audio.common.errors import CorpusError, OptionError
from tfx_audio.corpora.splits import HoldOut, SplitPolicy
from tfx_audio.ingestion.census import Census
from tfx_audio.ingestion.commit import other_inputs
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.ingestion.review import reviewed
from tfx_audio.records import checksums, copying, layout
from tfx_audio.records.description import Description, Reading
from tfx_audio.records.publish import Publisher
from tfx_audio.records.selecting import table_rows
from tfx_audio.records.summary import Summary
from tfx_audio.records.views import View
from tfx_audio.records.warnings import Warnings
from tfx_audio.storage import files, scratch
from tfx_audio.storage.locks import locked

_FOUND = "a dataset"


def assign_splits(
    view: View, options: IngestOptions, policy: SplitPolicy, filled: set[str], notes: Warnings
) -> Callable[[], Iterator[str]]:
    """Settles the policy, and returns a function that yields each record's split.

    `filled` are the splits that have records from elsewhere.
    """
    by = options.split_by or next(filter(view.is_column, ("source", "id")), None)
    small = list(filter(view.is_column, view.names))
    if by and not view.is_column(by):
        raise OptionError(f"split_by is {by!r}; choose from {', '.join(small)}.")
    hold_out = HoldOut(options)

    def keyed_records() -> Iterator[tuple[int, str | None, str]]:
        """Yields each record's position, its split if that needs no key, and its key."""
        for position, (own, row) in enumerate(zip(view.stored_splits(), _rows(view), strict=True)):
            held = hold_out.split_of(row)
            fixed = policy.held(held) if held else policy.whole(own)
            yield position, fixed, "" if fixed else str(row[by] if by else position)

    def seconds(position: int) -> float:
        reader, number, _ = view.locate(position)
        return float(reader.entry(number)[5])

    filled = set(filled)
    for position, fixed, key in keyed_records():
        filled.add(fixed or "")
        if not (fixed or key):
            notes.add(
                "no-group", f"These have no {by}, so they share a split", f"record {position}"
            )
    hold_out.check_all_matched(small)
    policy.settle(
        ((key, seconds(n)) for n, fixed, key in keyed_records() if not fixed), filled, notes
    )
    return lambda: (fixed or policy.by_key(key) for _, fixed, key in keyed_records())


def _rows(view: View) -> Iterator[Mapping[str, Any]]:
    return itertools.chain.from_iterable(table_rows(view, chunk) for chunk in view.chunks())


def run(view: View, out: str, options: IngestOptions) -> Summary:
    """Does what `ingest` does, for records that need no change but their split."""
    if not view.count:
        raise CorpusError(f"The view of {view.place} has no records. Loosen its filters.")
    options.check_split_by_is_used()
    own, notes = {reader.split for reader in view.readers}, Warnings()
    with scratch.as_storage_errors(), contextlib.closing(SplitPolicy(own, options, None)) as policy:
        destinations = assign_splits(view, options, policy, set(), notes)
        for name in sorted(own) if len(own) > 1 else ():
            if not policy.whole(name):
                notes.add("resplit", "The dataset's own splits were assigned anew", name)
        if options.dry_run:
            return _preview(view, destinations(), out, options, notes)
        with locked(options.storage, out) as lock:
            _publish(view, destinations(), Publisher(options.storage, out, lock), options, notes)
    return Summary.of(layout.Dataset.open(out, options.storage))


def _publish(
    view: View,
    destinations: Iterator[str],
    publisher: Publisher,
    options: IngestOptions,
    notes: Warnings,
) -> None:
    inputs = [view.checksum, [reader.split for reader in view.readers], options.content()]
    fingerprint = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:32]
    old = publisher.prepare(options.overwrite)
    if not options.overwrite:
        if old and old.description.fingerprint != fingerprint:
            raise other_inputs(publisher.root, "a dataset", old.description.options, options)
        if old:
            return old.check_files()
        publisher.check_no_ingest()
    with publisher.fresh_staging():
        splits = copying.stage(
            view,
            destinations,
            publisher,
            shard_bytes=options.shard_limit,
            compression=options.compression,
        )
        with publisher.storage.create(files.join(publisher.staging, layout.REJECTS)) as file:
            rejects_crc = checksums.of_written(file)
        description = Description(
            made_by="ingest",
            fingerprint=fingerprint,
            options=options.content(),
            found=_FOUND,
            accepted=view.count,
            rejects_crc32c=rejects_crc,
            warnings=list(notes),
            splits={name: splits[name] for name in options.in_order(splits)},
        )
        publisher.commit(reviewed(description, publisher, {}, options), old)


def _preview(
    view: View, destinations: Iterator[str], out: str, options: IngestOptions, notes: Warnings
) -> Summary:
    census, counts = Census(filter(view.is_column, view.names), options), collections.Counter[str]()
    for split, row in zip(destinations, _rows(view), strict=True):
        counts[split] += 1
        census.see(split, row)
    reading = census.added_to(Reading(), notes)
    return Summary(
        path=out,
        splits={n: {"records": counts[n], "seconds": 0.0} for n in options.in_order(counts)},
        rejected=0,
        rejected_by_cause={},
        found=_FOUND,
        changed={},
        warnings=list(map(dataclasses.asdict, notes)),
        dry_run=True,
        **vars(reading),
    )
