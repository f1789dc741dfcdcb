"""Stores any stream of rows as a split."""

import contextlib
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from tfx_audio.common import checks
from tfx_audio.common.errors import CorpusError, DatasetError
from tfx_audio.records import layout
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

    Raises:
        CorpusError: If a row cannot be stored. The message names the row and the key.
        DatasetError: If the split exists, or `out` holds something else or is in use.
    """
    root = files.absolute(out)
    checks.split_name(split)
    checks.one_of("compression", compression, (None, "gzip"))
    record_limit = min(checks.parse_size("max_record_bytes", max_record_bytes), checks.GIB)
    shard_limit = checks.parse_size("shard_bytes", shard_bytes)
    storage = Storage.of()
    with locked(storage, root) as lock:
        publisher = Publisher(storage, root, lock)
        old, staging = _admit(publisher, split, overwrite), publisher.staging
        publisher.discard_staging()
        try:
            with ShardWriter(
                storage, staging, split, 0, shard_bytes=shard_limit, compression=compression
            ) as writer:
                contents = _write_rows(
                    rows, writer, RowEncoder(float16=float16), record_limit, lock
                )
                part = writer.finish()
            new = {split: join_parts(storage, staging, split, [part], contents)}
            splits = old.splits | new if old else new
            publisher.commit(Description(made_by="write", splits=splits), old)
        finally:
            # The next write removes what is left, and this must not hide the first failure.
            with contextlib.suppress(OSError, DatasetError):
                publisher.discard_staging()
        return Summary.of(layout.Dataset.open(root, storage))


def _admit(publisher: Publisher, split: str, overwrite: bool) -> layout.Dataset | None:
    """Returns the dataset to add the split to."""
    old, root = publisher.prepare(overwrite), publisher.root
    if old is None:
        if not overwrite and publisher.storage.stat(
            files.join(root, layout.STAGING, layout.INGEST_STATE)
        ):
            raise DatasetError(
                f"{root} holds an unfinished ingest. Finish it, or choose another folder."
            )
    elif old.description.made_by != "write":
        raise DatasetError(f"{root} was made by ingest, and never changes. Choose another folder.")
    elif split in old.splits and not overwrite:
        raise DatasetError(
            f"{root} already has a split {split!r}. Choose another name, or pass overwrite=True."
        )
    return old


def _write_rows(
    rows: Iterable[Mapping[str, Any]],
    writer: ShardWriter,
    encoder: RowEncoder,
    record_limit: int,
    lock: Lock,
) -> Contents:
    if isinstance(rows, Mapping) or callable(rows):
        raise CorpusError(f"rows is a {type(rows).__name__}. Give a list or a generator of dicts.")
    contents = Contents(features=encoder.features)
    for number, row in enumerate(rows):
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
        rate = row.get("sample_rate")
        has_rate = "audio" in row and isinstance(rate, numbers.Real) and 1 <= float(rate) < 2**31
        if has_rate and len(contents.sample_rates) < 100:
            contents.sample_rates.add(int(row["sample_rate"]))
        contents.add_labels([row.get("label")])
        writer.add(record, record.frames / float(row["sample_rate"]) if has_rate else 0.0)
        lock.check()
        writer.keep()
    if not encoder.features:
        raise CorpusError("There are no rows to write. If rows is a generator, it may be used up.")
    return contents
