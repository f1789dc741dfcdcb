"""Scores a model on records: its figures, slices and worst mistakes."""

import collections
import dataclasses
import heapq
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfx_audio.common import progress
from tfx_audio.common.checks import counted
from tfx_audio.common.errors import CorpusError, DecodeError
from tfx_audio.inference import batching, sources
from tfx_audio.inference.loaded import LoadedModel
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.records import decoder, table
from tfx_audio.records.decoder import AUDIO, Row
from tfx_audio.records.layout import Dataset
from tfx_audio.records.reader import open_view
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.records.views import Stored, View, symbols_in
from tfx_audio.tasks import Classify
from tfx_audio.tasks.tally import Tally
from tfx_audio.tasks.task import Counts, Result, Task

SPEAKER, UNSEEN = "speaker", "(unseen)"
_MISTAKES, _MOST_SPEAKERS, _MOST_SPEAKER_COUNTS = 12, 10_000, 500_000


@dataclasses.dataclass(frozen=True)
class Mistake:
    """A record, by its split and its number there, with what it should have got and what it got."""

    split: str
    number: int
    id: str
    truth: dict[str, Any]
    result: Result


@dataclasses.dataclass(frozen=True)
class Scores:
    """How a model did on some splits.

    Attributes:
        figures: The task's `metric`, and any others.
        trivial: The metric of a model that ignores the audio.
        slices: By `label` and by `speaker`, the metric and the `records` of each value.
        confusion: For a classifier, counts of (true label, predicted label) that occur.
    """

    task: str
    metric: str
    title: str
    format: str
    is_error: bool
    splits: list[str]
    records: int
    figures: dict[str, float]
    trivial: float
    slices: dict[str, dict[str, dict[str, float]]]
    confusion: list[tuple[str, str, int]]
    mistakes: list[Mistake]
    warnings: list[str]

    @property
    def value(self) -> float:
        return self.figures[self.metric]

    def shown(self, figure: float) -> str:
        return format(figure, self.format)

    def weakest(self, column: str) -> list[tuple[str, dict[str, float]]]:
        sign = -1 if self.is_error else 1
        return sorted(self.slices[column].items(), key=lambda item: sign * item[1][self.metric])

    def to_json(self) -> dict[str, Any]:
        """Returns what `--json` prints, with each figure under its own name."""
        found = dataclasses.asdict(self)
        del found["title"], found["format"], found["is_error"]
        return dict(found.pop("figures") | found)


def score(
    model: LoadedModel,
    dataset: Dataset,
    splits: list[str],
    *,
    trained_on: str | None,
    on_result: Callable[[Row, Result], None] = lambda row, result: None,
) -> Scores:
    """Scores each whole record as `predict` would. Speakers are compared with `trained_on`."""
    task, view = model.task, open_view(dataset.root, splits, storage=dataset.storage)
    _check(model, view)
    if not any(has_answers(dataset, split, task) for split in splits):
        raise CorpusError(f"No clip in {', '.join(splits)} has any {task.target}. {task.advice}")
    overall, speakers, options = Tally(), _Speakers(), IngestOptions()
    worst: list[tuple[float, int, Mistake]] = []
    for position, found in enumerate(batching.predicted(model, _labelled(model, view), options)):
        progress.report(f"Scoring {', '.join(splits)}", position, view.count)
        if isinstance(found, DecodeError):
            raise found
        (split, number, row), result = found[0].note, found[1].result
        overall.add(task, counts := task.count(row, result))
        speakers.add(model, str(row.get(SPEAKER, "")), counts)
        on_result(row | {"split": split}, result)
        if (mistake_size := task.mistake_size(row, result)) > 0:
            truth = {name: np.asarray(row[name]).tolist() for name in task.columns}
            mistake = Mistake(split, number, str(row["id"]), truth, result)
            (heapq.heappush if len(worst) < _MISTAKES else heapq.heappushpop)(
                worst, (mistake_size, -position, mistake)
            )
    if not overall.records:
        raise CorpusError(f"No clip in {', '.join(splits)} has audio and {task.target} both.")
    slices = {"label": task.by_label(overall.counts), SPEAKER: speakers.figures(model)}
    known = set(model.card.labels)
    warnings = [*speakers.warnings(dataset, trained_on), *_unseen(slices["label"].keys() - known)]
    if skipped := view.count - overall.records:
        warnings.append(f"Skipped {counted(skipped, 'record')} with no {task.target} or audio.")
    confusion: Counts = collections.Counter()
    for (true, said), count in overall.counts.items() if isinstance(task, Classify) else ():
        confusion[true if true in known else UNSEEN, said] += count
    return Scores(
        task=task.name,
        metric=task.metric,
        title=task.metric_title,
        format=task.metric_format,
        is_error=task.is_error,
        splits=splits,
        records=overall.records,
        figures=task.figures(overall.counts),
        trivial=task.trivial(overall.counts),
        slices={column: found for column, found in slices.items() if found},
        confusion=[(true, said, count) for (true, said), count in sorted(confusion.items())],
        mistakes=[mistake for *_, mistake in sorted(worst, reverse=True)],
        warnings=warnings,
    )


def has_answers(dataset: Dataset, split: str, task: Task) -> bool:
    """A test set may come without its answers, and then its lists are all empty too."""
    reader = SplitReader(dataset, split)
    if task.target not in table.columns(reader.features):
        return task.target in reader.features
    values = (row[task.target] for row in reader.small_features([task.target]))
    return any(not isinstance(value, str | list) or len(value) for value in values)


def _check(model: LoadedModel, view: View) -> None:
    task = model.task
    if missing := [name for name in (AUDIO, *task.columns) if name not in view.names]:
        raise CorpusError(
            f"The model was trained to {task.name}, but the records have no {missing[0]} to score "
            f"it by. {task.advice}"
        )
    sources.check_waveforms(view)


def _labelled(model: LoadedModel, view: View) -> Iterator[sources.Item]:
    target = model.task.target
    for reader, number, record, _ in view.stored_records():
        row = decoder.decode(record)
        if target == Classify.target:
            row[target] = model.trained_label(bytes(decoder.without_flac(record))) or row[target]
        if len(row[AUDIO]) and model.task.is_labelled(row):
            name = str(row.setdefault("id", f"{reader.split}[{number}]"))
            origin = sources.Origin(id=name, note=(reader.split, number, row))
            yield sources.of_record(origin, row, model.card.sample_rate)


def _unseen(labels: set[str]) -> list[str]:
    shown = ", ".join(map(repr, sorted(labels)[:5])) + ", ..." * (len(labels) > 5)
    return [f"The model never learnt {shown}, so it misses every one."] if labels else []


class _Speakers:
    """A tally for each speaker, until there are too many to hold."""

    def __init__(self) -> None:
        self._tallies: dict[str, Tally] = collections.defaultdict(Tally)
        self._size, self._is_full = 0, False

    def add(self, model: LoadedModel, speaker: str, counts: Counts) -> None:
        if not speaker or (speaker not in self._tallies and len(self._tallies) >= _MOST_SPEAKERS):
            self._is_full |= bool(speaker)
            return
        tally = self._tallies[speaker]
        self._size -= len(tally.counts)
        tally.add(model.task, collections.Counter() if self._is_full else counts)
        self._size += len(tally.counts)
        self._is_full |= self._size > _MOST_SPEAKER_COUNTS

    def figures(self, model: LoadedModel) -> dict[str, dict[str, float]]:
        metric, tallies = model.task.metric, {} if self._is_full else self._tallies
        return {
            name: {metric: model.task.figures(tally.counts)[metric], "records": tally.records}
            for name, tally in sorted(tallies.items())
        }

    def warnings(self, dataset: Dataset, trained_on: str | None) -> Iterator[str]:
        if self._is_full:
            yield "There are too many speakers and scores to give results by speaker."
        if not trained_on or not (train := Stored(SplitReader(dataset, trained_on))).is_column(
            SPEAKER
        ):
            return
        shared = symbols_in(
            train.column(SPEAKER), lambda found: {*map(str, found)} & {*self._tallies}
        )
        if shared:
            yield (
                f"Of these {counted(len(self._tallies), 'speaker')}, {len(shared):,} "
                f"{'is' if len(shared) == 1 else 'are'} in {trained_on} too, so the model will do "
                f"worse on new voices. Use --split-by speaker, or --hold-out "
                f"test:speaker=NAME."
            )
