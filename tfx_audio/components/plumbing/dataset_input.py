"""Makes an existing dataset an Examples artifact, by links where it can."""

import collections
import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from tfx_audio.common.errors import DatasetError, OptionError
from tfx_audio.components.plumbing.request import Request
from tfx_audio.corpora.splits import HoldOut, SplitPolicy
from tfx_audio.decoding.conform import conform
from tfx_audio.decoding.recording import Recording
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.ingestion.review import reviewed
from tfx_audio.records import decoder, layout, table
from tfx_audio.records.audio_encodings import FLOAT32, PCM16
from tfx_audio.records.clip_encoder import MEASURED, clip_record
from tfx_audio.records.description import Contents, Feature, Split
from tfx_audio.records.joined_splits import common_features
from tfx_audio.records.parts import join_parts
from tfx_audio.records.publish import Publisher
from tfx_audio.records.shard_writer import EncodedRecord, ShardWriter
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.records.warnings import Warnings
from tfx_audio.storage import files

_logger = logging.getLogger("tfx_audio")


def link_or_copy(dataset: layout.Dataset, out: str, asked: Request) -> None:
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
    options, publisher, notes = asked.options, Publisher(dataset.storage, out), Warnings()
    notes.merge(dataset.description.warnings)
    rate = _new_rate(dataset, options.rate if asked.is_rate_given else None)
    readers = {name: SplitReader(dataset, name) for name in dataset.splits}
    with contextlib.closing(SplitPolicy(dataset.splits, options, asked.eval_fraction)) as policy:
        targets = {name: policy.whole(name) for name in dataset.splits}
        uses = collections.Counter([*targets.values(), *(options.splits or ())])
        linked = {name: target for name, target in targets.items() if target and uses[target] == 1}
        linked = {} if rate or options.hold_out else linked
        copied = [reader for name, reader in readers.items() if name not in linked]
        splits = _copy(copied, publisher.staging, options, policy, rate, notes) if copied else {}
    links = {layout.REJECTS: layout.REJECTS} if dataset.description.made_by == "ingest" else {}
    for name, target in linked.items():
        split = splits[target] = dataset.split(name)
        links |= zip(
            layout.split_files(target, split), layout.split_files(name, split), strict=True
        )
    for link, original in links.items():
        os.makedirs(os.path.dirname(files.join(publisher.staging, link)), exist_ok=True)
        os.symlink(dataset.path(original), files.join(publisher.staging, link))
    description = dataclasses.replace(dataset.description, splits=splits, warnings=list(notes))
    if copied:
        kept = {target: readers[name] for name, target in linked.items()}
        description = reviewed(description, publisher, kept, options)
    publisher.commit(description, None)


def copier(features: Mapping[str, Feature]) -> Callable[[memoryview, int], EncodedRecord]:
    """Returns a function from a stored record and its frames to what a ShardWriter takes."""
    small = table.columns(features)
    has_audio = decoder.AUDIO in features and features[decoder.AUDIO].shape

    def copied(record: memoryview, frames: int) -> EncodedRecord:
        audio_bytes = decoder.audio_bytes(record) if has_audio else 0
        return EncodedRecord([record], audio_bytes, frames, decoder.decode(record, small))

    return copied


def _new_rate(dataset: layout.Dataset, wanted: int | None) -> int | None:
    """Returns the rate to resample to, if any."""
    rates = {rate for split in dataset.splits.values() for rate in split.sample_rates}
    if wanted is None or rates <= {wanted}:
        return None
    if dataset.description.made_by != "ingest":
        raise OptionError(
            f"sample_rate is {wanted}, but {dataset.root} was written at {sorted(rates)}. Leave "
            "out sample_rate (--sample-rate), or give its Records to tfx_audio.ingest."
        )
    return wanted


def _copy(
    readers: list[SplitReader],
    staging: str,
    options: IngestOptions,
    policy: SplitPolicy,
    rate: int | None,
    notes: Warnings,
) -> dict[str, Split]:
    """Copies records into new splits. TFX reads whole files, so links cannot divide a shard."""
    dataset = readers[0].dataset
    _logger.warning(
        "Copying the records of %s to %s. A dataset that has the sample rate and the splits "
        "already (ingest --splits train=9,eval=1) is used where it lies.",
        dataset.root,
        "resample them" if rate else "assign them to new splits",
    )
    features, contents = common_features(readers, None), Contents()
    contents.merge(dataset.split(reader.split) for reader in readers)
    by = options.split_by or next((name for name in ("source", "id") if name in features), None)
    small, hold_out = table.columns(features), HoldOut(options)
    if by and by not in small:
        raise OptionError(f"split_by is {by!r}; choose from {', '.join(small)}.")

    def to_assign() -> Iterator[tuple[str, float]]:
        for reader in (reader for reader in readers if not policy.whole(reader.split)):
            for number, row in enumerate(reader.small_features(small)):
                if not hold_out.split_of(row):
                    yield str(row[by] if by else number), reader.entry(number)[5]

    policy.settle(to_assign(), {policy.whole(name) or "" for name in dataset.splits}, notes)
    with contextlib.ExitStack() as stack:
        writers: dict[str, ShardWriter] = {}
        copied, longest = copier(features), 0
        for reader in readers:
            whole = policy.whole(reader.split)
            for number, record in enumerate(reader):
                frames, seconds = reader.entry(number)[4:6]
                copy = copied(record, frames)
                held = hold_out.split_of(copy.row)
                key = str(copy.row[by] if by else number)
                split = policy.held(held) if held else whole or policy.by_key(key)
                if split not in writers:
                    writers[split] = stack.enter_context(
                        ShardWriter(
                            dataset.storage, staging, split, 0, shard_bytes=options.shard_limit
                        )
                    )
                copy = _resampled(record, features, rate, notes) if rate else copy
                longest = max(longest, copy.frames)
                writers[split].add(copy, seconds)
        hold_out.check_all_matched(small)
        if rate:
            audio = contents.features[decoder.AUDIO]
            largest = (longest, *audio.largest[1:])
            contents.features[decoder.AUDIO] = dataclasses.replace(audio, largest=largest)
            contents.sample_rates = {rate}
        return {
            split: join_parts(dataset.storage, staging, split, [writers[split].finish()], contents)
            for split in sorted(writers, reverse=True)
        }


def _resampled(
    record: memoryview, features: Mapping[str, Feature], rate: int, notes: Warnings
) -> EncodedRecord:
    row, encoding = decoder.decode(record), features[decoder.AUDIO].encoding or PCM16
    samples = row.pop(decoder.AUDIO).reshape(row["num_samples"], -1)
    recording = Recording(row["sample_rate"], samples.shape[1], "", iter([samples]))
    sample_type = FLOAT32 if encoding == FLOAT32 else PCM16
    blocks = list(conform(recording, rate=rate, channels="keep", encoding=sample_type))
    for warning in recording.warnings:
        notes.add(*warning, row["id"])
    row["offset"] = round(row["offset"] * rate / recording.rate)
    kept = {
        name: value.tolist() if isinstance(value, np.ndarray) else value
        for name, value in row.items()
        if name not in MEASURED
    }
    lists = {name: feature for name, feature in features.items() if feature.kind == "list"}
    return clip_record(np.concatenate(blocks), rate, encoding, kept, lists)
