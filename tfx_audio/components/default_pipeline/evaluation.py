"""The Evaluator's decision, and the scores that the report shows."""

import dataclasses
import functools
import os
from typing import Any

import tensorflow_model_analysis as tfma

from tfx_audio.common.checks import counted
from tfx_audio.components.plumbing.private_api import path_utils
from tfx_audio.components.plumbing.task_metric import (
    BASELINE,
    CANDIDATE,
    COMPARED,
    COMPARED_RECORDS,
)
from tfx_audio.corpora.split_names import EVAL
from tfx_audio.inference.loaded import LoadedModel
from tfx_audio.inference.scores import Scores, score
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.records.layout import Dataset
from tfx_audio.tasks import Task
from tfx_audio.tasks.tally import as_score


@dataclasses.dataclass(frozen=True)
class Blessing:
    """If there is a last blessed model, `baseline` and `candidate` are its metric and the new
    one's, on the `records` of the evaluation split that neither trained on."""

    blessed: bool
    baseline: float | None
    candidate: float | None
    records: int

    @classmethod
    def read(cls, evaluation: str, task: Task) -> "Blessing":
        found = {
            (metric.key.model_name, metric.key.name): metric.value.double_value.value
            for result in tfma.load_metrics(evaluation)
            if not result.slice_key.single_slice_keys
            for metric in result.metric_keys_and_values
            if not (metric.key.is_diff or metric.key.HasField("sub_key"))
        }
        scores = (found.get((model, COMPARED)) for model in (BASELINE, CANDIDATE))
        baseline, candidate = (None if s is None else as_score(task, s) for s in scores)
        records = int(found.get((BASELINE, COMPARED_RECORDS), 0))
        return cls(
            tfma.load_validation_result(evaluation).validation_ok, baseline, candidate, records
        )

    def comparison(self, scores: Scores) -> str:
        assert self.baseline is not None and self.candidate is not None
        return (
            f"On the {counted(self.records, 'record')} that neither trained on, this model has "
            f"{scores.shown(self.candidate)} and the last blessed model has "
            f"{scores.shown(self.baseline)}"
        )


class KeptScores:
    """Scores a Trainer's model once on each set of splits, and keeps the result in `folder`."""

    def __init__(
        self, model: str, task: Task, dataset: Dataset, folder: str, options: IngestOptions
    ) -> None:
        self._options = options
        self._path, self._task, self._dataset, self._folder = model, task, dataset, folder

    def on(self, splits: list[str], name: str) -> Scores:
        storage, path = self._dataset.storage, os.path.join(self._folder, f"{name}.json")
        if (found := storage.read_json(path, Scores)) is None:
            found = score(
                self._model, self._dataset, splits, self._options, with_tuned=name == EVAL
            )
            found = dataclasses.replace(found, is_tuned=found.is_tuned or name == EVAL)
            storage.write_json(path, found)
        return found

    @functools.cached_property
    def _model(self) -> Any:
        return LoadedModel(path_utils.serving_model_path(self._path), self._task)
