"""What `run` asks of its examples, beyond what any ExampleGen does."""

import contextlib
import dataclasses
import itertools
from collections.abc import Container, Iterator, Mapping

import numpy as np

from tfx_audio.common.checks import counted
from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora.split_names import EVAL, TRAIN
from tfx_audio.ingestion import leaks
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.ingestion.review import reviewed
from tfx_audio.records import copying, layout, table
from tfx_audio.records.decoder import Row
from tfx_audio.records.publish import Publisher
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.records.summary import format_duration
from tfx_audio.records.views import Selected, Stored
from tfx_audio.records.warnings import Warnings
from tfx_audio.tasks import Classify, Task, named


def check_trainable(
    source: str, counts: Mapping[str, int], features: Container[str], task: Task | None
) -> None:
    """Raises if the records cannot be trained on. With no task, any built-in one may fit."""
    if TRAIN not in counts or EVAL not in counts:
        shown = ", ".join(f"{name}: {count}" for name, count in counts.items())
        raise CorpusError(
            f"{source} needs clips to train on and clips to evaluate on, but its splits are "
            f"{shown}. Add clips or speakers, set the shares with --splits train=8,eval=2, or name "
            "some with --hold-out."
        )
    if task and task.target not in features:
        raise CorpusError(f"{source} has no {task.target}, which {task.name} learns. {task.advice}")
    if not (task or named.fitting(features)):
        raise CorpusError(
            f"{source} has no labels. {Classify.advice} Or give each clip a transcript."
        )


def leave_out_leaks(dataset: layout.Dataset, options: IngestOptions) -> None:
    """Writes `train` again without the audio that another split has, if there is any."""
    readers = {name: SplitReader(dataset, name) for name in dataset.splits}
    if (train := readers.pop(TRAIN, None)) is None:
        return

    def compared(reader: SplitReader) -> Iterator[Row]:
        held = table.columns(dataset.split(reader.split).features)
        return reader.small_features([name for name in leaks.COLUMNS if name in held])

    with contextlib.closing(leaks.KnownAudio()) as known:
        known.add(itertools.chain.from_iterable(map(compared, readers.values())))
        count, seconds = 0, 0.0
        for number, (_, duplicate) in enumerate(known.with_duplicates(compared(train))):
            if duplicate:
                count, seconds = count + 1, seconds + train.entry(number)[5]
        if not count:
            return
        old = dataset.split(TRAIN)
        if count == old.records:
            raise CorpusError(
                "Every clip of train is in another split too, so none is left to train on. Remove "
                "the copies, or keep them together with --split-by."
            )
        message = (
            f"Left {counted(count, 'record')} ({format_duration(seconds)}) out of train, as their "
            "audio is in another split too"
        )
        notes, publisher = Warnings(), Publisher(dataset.storage, dataset.root)

        def kept() -> Iterator[np.ndarray]:
            for number, (row, duplicate) in enumerate(known.with_duplicates(compared(train))):
                if duplicate:
                    notes.add("left-out", message, str(row.get("id", number)))
                else:
                    yield np.array([number])

        new = copying.stage(
            Selected(Stored(train), kept()),
            itertools.repeat(TRAIN),
            publisher,
            shard_bytes=options.shard_limit,
            compression=options.compression,
        )
    warnings = [*dataset.description.warnings, *notes]
    changed = dataclasses.replace(
        dataset.description, splits=dataset.splits | new, warnings=warnings
    )
    publisher.commit(reviewed(changed, publisher, readers, options), dataset)
