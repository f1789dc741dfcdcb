"""Training and export inside a TFX Trainer. Needs TF Transform."""

from tfx_audio.common.errors import import_extra

import_extra("tensorflow_transform", extra="tfx", needed_for="tfx_audio.training")

from tfx_audio.training.feed import Feed, export  # noqa: E402
from tfx_audio.training.fit import build_model, run_fn, train  # noqa: E402

__all__ = ["Feed", "build_model", "export", "run_fn", "train"]
