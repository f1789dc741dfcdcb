"""Adds any stream of rows to a dataset, as a split."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from tfx_audio.common import checks
from tfx_audio.common.errors import CorpusError, DatasetError
from tfx_audio.records import layout
from tfx_audio.records.clip_rows import ClipRowEncoder, is_clip
from tfx_audio.records.description import Contents, Description
from tfx_audio.records.parts import join_parts
from tfx_audio.records.publish import Publisher
from tfx_audio.records.row_encoder import RowEncoder, UnstorableError
from tfx_audio.records.shard_writer import ShardWriter
from tfx_audio.records.summary import Summary
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage
from tfx_audio.storage.locks import Lock, locked

# Room for the rest of a record whose array is exactly at the limit.
_HEAD_BYTES = 4096


def write(
    rows: Iterable[Mapping[str, Any]],
    out: files.Path,
    *,
    split: str = "train",
    float16: bool = False,
    max_record_bytes: int | str = "16MiB",
    shard_bytes: int | str = "128MiB",
    compression: str | None = None,
    overwrite: bool = False,
) -> Summary:
    """Stores rows, in order, as one split of a dataset. Only one row is ever in memory.

    Rows that `Records` gave of ingested clips are stored as clips again, measured afresh.
    Call it again to add another split. If `rows` raises, so does this, and `out` is as it was.

    Args:
        rows: Dicts with the same keys. A value is a number, text, bytes, a list of text, or an
            array or framework tensor. A key keeps one dtype and rank; its shape may vary.
        out: The dataset's folder; local or a URL.
        split: The split's name.
        float16: Stores float arrays as float16. They are read back in their own dtype.
        max_record_bytes: The most bytes in one row.
        shard_bytes: The most bytes in one shard, unless a single record is larger.
        compression: None, or "gzip", which gives up random access.
        overwrite: Replaces the split if it exists.

    Returns:
        What the dataset now holds.

    Raises:
        CorpusError: If a row cannot be stored. The message names the row and the key.
        DatasetError: If the split exists, or `out` holds something else or is in use.

    Examples:
        >>> rows = ({"spectrum": np.zeros((513, 4), np.float32), "n": n} for n in range(3))
        >>> tfx_audio.write(rows, "spectra").splits["train"]["records"]
        3
        >>> tfx_audio.Records("spectra")[2]["spectrum"].shape
        (513, 4)
    """
    checks.split_name(split)
    record_limit = min(checks.parse_size("max_record_bytes", max_record_bytes), checks.GIB)
    shards = shard_options(shard_bytes, compression)

    with extending(out, [split], overwrite) as (publisher, old):
        storage, staging = publisher.storage, publisher.staging
        with ShardWriter(storage, staging, split, 0, **shards) as writer:
            contents = _write_rows(rows, writer, float16, record_limit, publisher.lock)
            part = writer.finish()
        was = old.description if old else Description(made_by="write", splits={})
        splits = was.splits | {split: join_parts(storage, staging, split, [part], contents)}
        publisher.commit(dataclasses.replace(was, splits=splits), old)
        return Summary.of(layout.Dataset.open(publisher.root, storage))


def shard_options(shard_bytes: int | str, compression: str | None) -> dict[str, Any]:
    checks.one_of("compression", compression, (None, "gzip"))
    limit = checks.parse_size("shard_bytes", shard_bytes)
    return {"shard_bytes": limit, "compression": compression}


@contextlib.contextmanager
def extending(
    out: files.Path, names: Collection[str], overwrite: bool
) -> Iterator[tuple[Publisher, layout.Dataset | None]]:
    """Holds a folder that these splits may be written to. Gives the dataset there, if any."""
    root, storage = files.absolute(out), Storage.of()
    with locked(storage, root) as lock:
        publisher = Publisher(storage, root, lock)
        old = _dataset_to_extend(publisher, names, overwrite)
        with publisher.fresh_staging():
            yield publisher, old


def _dataset_to_extend(
    publisher: Publisher, names: Collection[str], overwrite: bool
) -> layout.Dataset | None:
    """Returns the dataset to add the splits to."""
    old, root = publisher.prepare(overwrite), publisher.root
    if old is None:
        if not overwrite:
            publisher.check_no_ingest()
    elif old.description.made_by != "write":
        raise DatasetError(f"{root} was made by ingest, and never changes. Choose another folder.")
    elif not overwrite and (
        taken := [name for name, had in old.splits.items() if name in names and not had.is_carried]
    ):
        raise DatasetError(
            f"{root} already has a split {taken[0]!r}. Choose another name, or pass overwrite=True."
        )
    return old


def _write_rows(
    rows: Iterable[Mapping[str, Any]],
    writer: ShardWriter,
    float16: bool,
    record_limit: int,
    lock: Lock,
) -> Contents:
    if isinstance(rows, Mapping) or callable(rows):
        raise CorpusError(f"rows is a {type(rows).__name__}. Give a list or a generator of dicts.")
    encoder, contents = RowEncoder(float16=float16), Contents()
    for number, row in enumerate(rows):
        if not number:
            encoder = ClipRowEncoder(float16=float16) if is_clip(row) else encoder
            contents.features = encoder.features
        try:
            record = encoder.encode(row)
        except UnstorableError as error:
            raise CorpusError(f"Row {number:,}, {error}") from None
        size = sum(map(len, record.pieces))
        if size > record_limit + _HEAD_BYTES:
            raise CorpusError(
                f"Row {number:,} takes {checks.format_size(size)}, and the limit is "
                f"{checks.format_size(record_limit)}. Cut it up, or raise max_record_bytes."
            )
        rate = contents.add_row(record.row, has_audio="audio" in row)
        writer.add(record, record.frames / rate if rate else 0.0)
        lock.check()
        writer.keep()
    if not encoder.features:
        raise CorpusError("There are no rows to write. If rows is a generator, it may be used up.")
    return contents
