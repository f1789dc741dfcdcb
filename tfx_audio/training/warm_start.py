"""Starts a model from the weights of one that `export` wrote."""

import itertools
import logging

import keras
import numpy as np
import tensorflow as tf

from tfx_audio.storage import files
from tfx_audio.tasks.model_card import ModelCard

_logger = logging.getLogger("tfx_audio")


def warm_start(model: keras.Model, labels: list[str], base: str) -> str | None:
    """Copies the weights, with the last layer's matched by label. Returns why, if it cannot."""
    card = ModelCard.read(files.Storage.of(), files.absolute(base))
    if card is None:
        return f"base_model {base} was not exported by tfx_audio, so training starts afresh."
    reader = tf.train.load_checkpoint(files.join(base, "variables", "variables"))
    keys = (f"weights/{n}/.ATTRIBUTES/VARIABLE_VALUE" for n in itertools.count())
    stored = map(reader.get_tensor, itertools.takewhile(reader.has_tensor, keys))
    # This leaves out the states of random generators, and the sums of metrics.
    old = [value for value in stored if value.ndim and value.dtype.kind == "f"]
    own = [v for v in model.variables if len(v.shape) and "float" in v.dtype]
    if len(old) == len(own):
        for number in range(-2, 0) if card.labels != labels else ():
            old[number] = _by_label(old[number], card.labels, own[number].numpy(), labels)
    if [value.shape for value in old] != [tuple(variable.shape) for variable in own]:
        return f"base_model {base} has other layers than this model, so training starts afresh."
    for variable, value in zip(own, old, strict=True):
        variable.assign(value)
    _logger.info("Starting from the weights of %s", base)
    return None


def _by_label(old: np.ndarray, known: list[str], new: np.ndarray, labels: list[str]) -> np.ndarray:
    """Fills the columns of `new` that `old` has too. A blank may come before the labels."""
    extra = old.shape[-1] - len(known)
    if old.shape[:-1] != new.shape[:-1] or extra < 0 or new.shape[-1] - len(labels) != extra:
        return old
    places = {label: extra + number for number, label in enumerate(known)}
    new[..., :extra] = old[..., :extra]
    for number, label in enumerate(labels, extra):
        if label in places:
            new[..., number] = old[..., places[label]]
    return new
