"""The Evaluator's decision, and the scores that the report shows."""

import dataclasses
import functools
import os
from typing import Any

import tensorflow_model_analysis as tfma

from tfx_audio.components.plumbing import task_metric
from tfx_audio.components.plumbing.private_api import path_utils
from tfx_audio.corpora.split_names import TRAIN
from tfx_audio.inference.loaded import LoadedModel
from tfx_audio.inference.scores import Scores, score
from tfx_audio.records.layout import Dataset
from tfx_audio.tasks import Task


@dataclasses.dataclass(frozen=True)
class Blessing:
    """`baseline` is the last blessed model's metric on the evaluation split, if there is one."""

    blessed: bool
    baseline: float | None

    @classmethod
    def read(cls, evaluation: str, task: Task) -> "Blessing":
        baselines = (
            metric.value.double_value.value
            for result in tfma.load_metrics(evaluation)
            if not result.slice_key.single_slice_keys
            for metric in result.metric_keys_and_values
            if (metric.key.model_name, metric.key.name) == (task_metric.BASELINE, task.metric)
            and not (metric.key.is_diff or metric.key.HasField("sub_key"))
        )
        return cls(tfma.load_validation_result(evaluation).validation_ok, next(baselines, None))


class KeptScores:
    """Scores a Trainer's model once on each set of splits, and keeps the result in `folder`."""

    def __init__(self, model: str, task: Task, dataset: Dataset, folder: str) -> None:
        self._path, self._task, self._dataset, self._folder = model, task, dataset, folder

    def on(self, splits: list[str], name: str) -> Scores:
        storage, path = self._dataset.storage, os.path.join(self._folder, f"{name}.json")
        if (found := storage.read_json(path, Scores)) is None:
            found = score(self._model, self._dataset, splits, trained_on=TRAIN)
            storage.write_json(path, found)
        return found

    @functools.cached_property
    def _model(self) -> Any:
        return LoadedModel(path_utils.serving_model_path(self._path), self._task)
