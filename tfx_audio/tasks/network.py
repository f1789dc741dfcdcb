"""The layers that the default models share. No result depends on how a clip is padded."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

FEATURES, MASK = "features", "mask"
# Wider features are an encoder's states or raw samples, whose columns have no order.
_MOST_BANDS = 160
# Each new shape costs the convolution kernels a cached plan, so lengths are rounded up.
LENGTH_STEP = 16


def model_inputs(padded: tf.Tensor, lengths: Any) -> dict[str, tf.Tensor]:
    """Returns a model's inputs from [batch, frames, width] and each clip's frame count."""
    padded = tf.pad(padded, [[0, 0], [0, -tf.shape(padded)[1] % LENGTH_STEP], [0, 0]])
    mask = tf.sequence_mask(lengths, tf.shape(padded)[1], tf.float32)
    return {FEATURES: padded, MASK: mask[..., None]}


def is_spectral(width: int) -> bool:
    return width <= _MOST_BANDS


def inputs(width: int) -> dict[str, Any]:
    return {
        FEATURES: keras.Input((None, width), name=FEATURES),
        MASK: keras.Input((None, 1), name=MASK),
    }


def stem(given: dict[str, Any], size: int, dropout: float) -> tuple[Any, Any]:
    """Returns [batch, frames, size] and its mask. Spectral frames become four times fewer."""
    layers, hidden, mask = keras.layers, given[FEATURES], given[MASK]
    if is_spectral(hidden.shape[-1]):
        hidden = keras.ops.expand_dims(hidden, -1)
        for filters, stride in ((16, 2), (32, 2), (48, 1)):
            mask = shortened(mask, stride)
            hidden = layers.Conv2D(filters, 3, (stride, 2), "same", use_bias=False)(hidden)
            hidden = _activated(hidden) * keras.ops.expand_dims(mask, -1)
        hidden = layers.Reshape((-1, hidden.shape[2] * hidden.shape[3]))(hidden)
    hidden = layers.SpatialDropout1D(dropout)(hidden)
    return _activated(layers.Dense(size, use_bias=False)(hidden)) * mask, mask


def blocks(hidden: Any, mask: Any, dilations: Sequence[int], dropout: float) -> Any:
    """Residual convolutions over time. Each reaches twice its dilation, in frames, either way."""
    for dilation in dilations:
        convolution = keras.layers.Conv1D(
            hidden.shape[-1], 5, padding="same", dilation_rate=dilation, use_bias=False
        )
        hidden = hidden + keras.layers.Dropout(dropout)(_activated(convolution(hidden))) * mask
    return hidden


def pooled(hidden: Any, mask: Any) -> Any:
    """Joins the mean and the maximum over a clip's frames, of values that are never negative."""
    mean = keras.ops.sum(hidden, axis=1) / keras.ops.sum(mask, axis=1)
    return keras.layers.Concatenate()([mean, keras.ops.max(hidden, axis=1)])


def shortened(mask: Any, stride: int) -> Any:
    return keras.layers.MaxPooling1D(stride, padding="same")(mask) if stride > 1 else mask


def _activated(hidden: Any) -> Any:
    return keras.layers.ReLU()(keras.layers.BatchNormalization(momentum=0.9)(hidden))
