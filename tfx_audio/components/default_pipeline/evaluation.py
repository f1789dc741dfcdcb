"""Reads the Evaluator's output as plain figures."""

import dataclasses

import tensorflow_model_analysis as tfma

from tfx_audio.components.plumbing.private_api import path_utils
from tfx_audio.storage.files import Storage
from tfx_audio.tasks import DEFAULT_TASK
from tfx_audio.tasks.model_card import ModelCard

_CANDIDATE = ("", "candidate")


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """How a model did on the evaluation split.

    Attributes:
        slices: For each feature sliced by, and each of its values, `accuracy` and `records`.
        confusion: Counts of (true label, predicted label), for the pairs that occur.
    """

    blessed: bool
    accuracy: float
    records: int
    baseline_accuracy: float | None
    slices: dict[str, dict[str, dict[str, float]]]
    confusion: list[tuple[str, str, int]]

    @classmethod
    def read(cls, evaluation: str, model: str) -> "Evaluation":
        slices: dict[str, dict[str, dict[str, float]]] = {}
        overall: dict[tuple[str, str], float] = {}
        for result in tfma.load_metrics(evaluation):
            figures = {
                (
                    "model" if m.key.model_name in _CANDIDATE else "baseline",
                    m.key.name,
                ): m.value.double_value.value
                for m in result.metric_keys_and_values
                if not m.key.is_diff
            }
            for key in result.slice_key.single_slice_keys:
                value = getattr(key, key.WhichOneof("kind"))
                name = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
                slices.setdefault(key.column, {})[name] = {
                    "accuracy": figures["model", DEFAULT_TASK.metric],
                    "records": int(figures["model", "example_count"]),
                }
            if not result.slice_key.single_slice_keys:
                overall = figures
        return cls(
            blessed=tfma.load_validation_result(evaluation).validation_ok,
            accuracy=overall["model", DEFAULT_TASK.metric],
            records=int(overall["model", "example_count"]),
            baseline_accuracy=overall.get(("baseline", DEFAULT_TASK.metric)),
            slices={
                column: dict(sorted(found.items())) for column, found in sorted(slices.items())
            },
            confusion=_confusion(evaluation, card_of(model).labels),
        )


def card_of(model: str) -> ModelCard:
    card = ModelCard.read(Storage.of(), path_utils.serving_model_path(model))
    return card or ModelCard(0, [], {})


def _confusion(evaluation: str, labels: list[str]) -> list[tuple[str, str, int]]:
    names = dict(enumerate(labels))
    return [
        (
            names.get(entry.actual_class_id, "(unseen)"),
            names[entry.predicted_class_id],
            round(entry.num_weighted_examples),
        )
        for result in tfma.load_plots(evaluation)
        if not result.slice_key.single_slice_keys
        for plot in result.plot_keys_and_values
        if plot.key.model_name in _CANDIDATE
        for entry in plot.value.multi_class_confusion_matrix_at_thresholds.matrices[0].entries
    ]
