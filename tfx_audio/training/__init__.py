"""The default Keras model, its training and its serving signatures. Needs TF Transform."""

from tfx_audio.common.errors import import_extra

import_extra("tensorflow_transform", extra="tfx", needed_for="tfx_audio.training")

from tfx_audio.training.fit import run_fn, train  # noqa: E402
from tfx_audio.training.model import build_model  # noqa: E402

__all__ = ["build_model", "run_fn", "train"]
