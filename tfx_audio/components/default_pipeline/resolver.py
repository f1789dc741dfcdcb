"""Chooses the model to compare a new one with."""

import dataclasses
from typing import Any

from tfx import v1 as tfx

from tfx_audio.components.default_pipeline.evaluation import card_of
from tfx_audio.tasks.model_card import ModelCard


def _takes(model: str) -> ModelCard:
    return dataclasses.replace(card_of(model), labels=[])


class PreviousBlessedModelStrategy(tfx.dsl.experimental.LatestBlessedModelStrategy):
    """The last blessed model that is not the candidate, and takes the same records.

    Without the first rule a rerun would compare a cached model with itself, and push it again.
    """

    def resolve_artifacts(self, store: Any, input_dict: dict[str, Any]) -> dict[str, Any]:
        (candidate,) = input_dict["candidate"]
        baselines = [
            model
            for model in input_dict["model"]
            if model.id != candidate.id and _takes(model.uri) == _takes(candidate.uri)
        ]
        blessings = input_dict["model_blessing"]
        resolved = super().resolve_artifacts(
            store, {"model": baselines, "model_blessing": blessings}
        )
        return {**resolved, "candidate": [candidate]}
