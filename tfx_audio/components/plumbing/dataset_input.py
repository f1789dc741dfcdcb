"""Makes an existing dataset an Examples artifact, by links where it can."""

import collections
import contextlib
import dataclasses
import logging
import os

from tfx_audio.common.errors import DatasetError, OptionError
from tfx_audio.corpora.splits import SplitPolicy
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.records import decoder, layout, table
from tfx_audio.records.description import Contents, Split
from tfx_audio.records.joined_splits import common_features
from tfx_audio.records.parts import join_parts
from tfx_audio.records.publish import Publisher
from tfx_audio.records.shard_writer import EncodedRecord, ShardWriter
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.storage import files

_logger = logging.getLogger("tfx_audio")


def link_or_copy(
    dataset: layout.Dataset, out: str, options: IngestOptions, hold_out: float
) -> None:
    """Fills `out` with a dataset of the same records, whose splits a pipeline can use."""
    if files.is_remote(dataset.root) or files.is_remote(out):
        raise OptionError(
            f"{dataset.root} can be linked into {out} only on a local disk. For remote storage, "
            "give the dataset to a stock Importer, with split_names among its properties."
        )
    if dataset.staged:
        raise DatasetError(
            f"{dataset.root} is unfinished. Run the command that was writing it again."
        )
    dataset.check_files()
    staging = files.join(out, layout.STAGING)
    policy = SplitPolicy(dataset.splits, options.splits, hold_out)
    targets = {name: policy.whole(name) for name in dataset.splits}
    uses = collections.Counter([*targets.values(), *(options.splits or ())])
    linked = {name: target for name, target in targets.items() if target and uses[target] == 1}
    copied = [SplitReader(dataset, name) for name in targets if name not in linked]
    splits = _copy(copied, staging, options, policy) if copied else {}
    links = {layout.REJECTS: layout.REJECTS} if dataset.description.made_by == "ingest" else {}
    for name, target in linked.items():
        split = splits[target] = dataset.split(name)
        links |= zip(
            layout.split_files(target, split), layout.split_files(name, split), strict=True
        )
    for link, original in links.items():
        os.makedirs(os.path.dirname(files.join(staging, link)), exist_ok=True)
        os.symlink(dataset.path(original), files.join(staging, link))
    Publisher(dataset.storage, out).commit(
        dataclasses.replace(dataset.description, splits=splits), None
    )


def _copy(
    readers: list[SplitReader], staging: str, options: IngestOptions, policy: SplitPolicy
) -> dict[str, Split]:
    """Copies records into new splits. TFX reads whole files, so links cannot divide a shard."""
    _logger.warning(
        "Copying the records of %s to assign them to new splits. A dataset that has the splits "
        "already (ingest --splits train=9,eval=1) is used where it lies.",
        readers[0].dataset.root,
    )
    storage = readers[0].dataset.storage
    features, contents = common_features(readers, None), Contents()
    contents.merge(reader.dataset.split(reader.split) for reader in readers)
    by = options.split_by or next((name for name in ("source", "id") if name in features), None)
    small, has_audio = (
        table.columns(features),
        decoder.AUDIO in features and features[decoder.AUDIO].shape,
    )
    if by and by not in small:
        raise OptionError(f"split_by is {by!r}; choose from {', '.join(small)}.")
    with contextlib.ExitStack() as stack:
        writers: dict[str, ShardWriter] = {}
        for reader in readers:
            whole = policy.whole(reader.split)
            for number, record in enumerate(reader):
                row = decoder.decode(record, small)
                split = whole or policy.by_key(str(row[by] if by else number))
                if split not in writers:
                    writers[split] = stack.enter_context(
                        ShardWriter(storage, staging, split, 0, shard_bytes=options.shard_limit)
                    )
                frames, seconds = reader.entry(number)[4:6]
                audio_bytes = decoder.audio_bytes(record) if has_audio else 0
                writers[split].add(EncodedRecord([record], audio_bytes, frames, row), seconds)
        return {
            split: join_parts(storage, staging, split, [writers[split].finish()], contents)
            for split in sorted(writers, reverse=True)
        }
