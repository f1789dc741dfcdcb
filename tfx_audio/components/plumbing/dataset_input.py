"""Makes an existing dataset an Examples artifact, by links where it can."""

import contextlib
import logging
import os
from typing import Any

from tfx_audio.common.errors import OptionError
from tfx_audio.corpora import splits
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.records import decoder, layout, publish
from tfx_audio.records.shard_writer import ShardWriter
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
    evaluation = splits.evaluation_split(dataset.splits)
    training = [name for name in dataset.splits if splits.role(name) == splits.TRAIN]
    dealt: list[str] = []
    if options.splits:
        dealt = [name for name in dataset.splits if splits.role(name) != "test"]
    elif hold_out and not evaluation:
        dealt = training
    described = _deal(dataset, dealt, out, options, hold_out) if dealt else {}
    renamed = {evaluation: splits.EVAL} | dict.fromkeys(
        training if len(training) == 1 else (), splits.TRAIN
    )
    for name in dataset.splits:
        if name not in dealt:
            target = renamed.get(name, name)
            if target in described:
                raise OptionError(
                    f"{dataset.root} has a split {target!r} already. Name the new one otherwise."
                )
            described[target] = _link(dataset, name, out, target)
    if files.stat(files.join(dataset.root, layout.REJECTS)):
        os.symlink(files.join(dataset.root, layout.REJECTS), files.join(out, layout.REJECTS))
    files.write_json(
        files.join(out, layout.DESCRIPTION), dataset.description | {"splits": described}
    )


def _link(dataset: layout.Dataset, split: str, out: str, target: str) -> dict[str, Any]:
    dataset.check_shards(split)
    folder = layout.split_folder(out, target)
    links = {
        files.join(folder, os.path.basename(path)): path for path in dataset.shard_paths(split)
    }
    links[layout.index_path(out, target)] = layout.index_path(dataset.root, split)
    for link, original in links.items():
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.symlink(original, link)
    return dataset.split(split)


def _deal(
    dataset: layout.Dataset, names: list[str], out: str, options: IngestOptions, hold_out: float
) -> dict[str, Any]:
    """Copies records into new splits. TFX reads whole files, so links cannot part a shard."""
    _logger.warning(
        "Copying the records of %s to deal them into new splits. A dataset that has the splits "
        "already (ingest --splits train=9,eval=1) is used where it lies.",
        dataset.root,
    )
    choose = (
        splits.HashSplitter(options.splits)
        if options.splits
        else splits.HashSplitter.holding_out(hold_out)
    )
    first, labels = dict(dataset.split(names[0])), layout.Labels()
    for other in map(dataset.split, names):
        if other["features"].keys() != first["features"].keys():
            raise OptionError(
                f"The splits {names} of {dataset.root} differ in their features, so cannot be "
                "mixed."
            )
        labels.merge(other["labels"])
        first["features"] = {
            k: layout.widen(v, other["features"][k]) for k, v in first["features"].items()
        }
        first["sample_rates"] = sorted({*first["sample_rates"], *other["sample_rates"]})
    first["labels"] = labels.to_json()
    by = options.split_by or next(
        (name for name in ("source", "id") if name in first["features"]), None
    )
    if by and by not in first["features"]:
        raise OptionError(f"split_by is {by!r}; choose from {', '.join(first['features'])}.")
    staging = files.join(out, layout.STAGING)
    with contextlib.ExitStack() as stack:
        writers: dict[str, ShardWriter] = {}
        for reader in (SplitReader(dataset, name) for name in names):
            for number, (record, entry) in enumerate(zip(reader, reader.index, strict=True)):
                split = choose(str(decoder.decode(record, [by])[by] if by else number))
                if split not in writers:
                    writers[split] = stack.enter_context(
                        ShardWriter(
                            staging, split, 0, shard_bytes=options.shard_limit, compression=None
                        )
                    )
                writers[split].add(
                    [record], frames=int(entry["frames"]), seconds=float(entry["seconds"])
                )
        parts = {split: writers[split].finish() for split in sorted(writers, reverse=True)}
    described = {
        split: first | publish.join_parts(staging, split, [part]) for split, part in parts.items()
    }
    for name in layout.file_names({"made_by": "write", "splits": described}):
        files.move(files.join(staging, name), files.join(out, name))
    files.remove(staging)
    return described
