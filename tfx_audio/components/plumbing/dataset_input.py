"""Makes an existing dataset an Examples artifact, by links where it can."""

import collections
import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Mapping

import numpy as np

from tfx_audio.common.errors import DatasetError, OptionError
from tfx_audio.components.plumbing.request import Request
from tfx_audio.corpora.splits import SplitPolicy
from tfx_audio.decoding.conform import conform
from tfx_audio.decoding.recording import Recording
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.ingestion.resplit import assign_splits
from tfx_audio.ingestion.review import reviewed
from tfx_audio.records import copying, decoder, layout
from tfx_audio.records.audio_encodings import FLOAT32, PCM16
from tfx_audio.records.clip_encoder import clip_record
from tfx_audio.records.clip_rows import DERIVED, ClipRowEncoder
from tfx_audio.records.description import Feature, Split
from tfx_audio.records.publish import Publisher
from tfx_audio.records.shard_writer import EncodedRecord
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.records.views import Joined, Stored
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
        splits = _copy(copied, publisher, options, policy, rate, notes) if copied else {}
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


def _new_rate(dataset: layout.Dataset, wanted: int | None) -> int | None:
    """Returns the rate to resample to, if any."""
    rates = {rate for split in dataset.splits.values() for rate in split.sample_rates}
    if wanted is None or rates <= {wanted}:
        return None
    audio = [split.features.get(decoder.AUDIO) for split in dataset.splits.values()]
    if not all(feature and feature.kind == decoder.AUDIO for feature in audio):
        raise OptionError(
            f"sample_rate is {wanted}, but {dataset.root} was written at {sorted(rates)}. Leave "
            "out sample_rate (--sample-rate), or first resample it with ingest."
        )
    return wanted


def _copy(
    readers: list[SplitReader],
    publisher: Publisher,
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
    view = Joined(list(map(Stored, readers)))
    filled = {policy.whole(name) or "" for name in dataset.splits}
    splits = copying.stage(
        view,
        assign_splits(view, options, policy, filled, notes)(),
        publisher,
        shard_bytes=options.shard_limit,
        compression=None,
        change=functools.partial(_resampled, rate=rate, notes=notes) if rate else None,
    )
    return dict(sorted(splits.items(), reverse=True))


def _resampled(
    record: memoryview, features: Mapping[str, Feature], rate: int, notes: Warnings
) -> EncodedRecord:
    row, encoding = decoder.decode(record), features[decoder.AUDIO].encoding or FLOAT32
    samples = row.pop(decoder.AUDIO).reshape(row["num_samples"], -1)
    recording = Recording(row["sample_rate"], samples.shape[1], "", iter([samples]))
    sample_type = FLOAT32 if encoding == FLOAT32 else PCM16
    blocks = list(conform(recording, rate=rate, channels="keep", encoding=sample_type))
    for warning in recording.warnings:
        notes.add(*warning, row.get("id", ""))
    if "offset" in row:
        row["offset"] = round(row["offset"] * rate / recording.rate)
    kept = {name: value for name, value in row.items() if name not in DERIVED}
    encoder = ClipRowEncoder(float16=False)
    encoder.features |= features
    entries, blobs, small = encoder.encode_values(kept)
    clip = clip_record(np.concatenate(blocks), rate, encoding, {}, {}, (entries, blobs))
    return clip._replace(row=small | dict(clip.row))
