"""The layers that the default models share. No result depends on how a clip is padded."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfx_audio.features.clips import with_rank

FEATURES, MASK = "features", "mask"
# Wider features are an encoder's states or raw samples, whose columns have no order.
_MOST_BANDS = 160
# Each new shape costs the convolution kernels a cached plan, so lengths are rounded up.
LENGTH_STEP = 16
_MOMENTUM, _EPSILON, _MOST_DEVIATIONS = 0.9, 1e-3, 2.5


def model_inputs(padded: tf.Tensor, lengths: Any) -> dict[str, tf.Tensor]:
    """Returns a model's inputs from [batch, frames, width] and each clip's frame count."""
    padded = tf.pad(padded, [[0, 0], [0, -tf.shape(padded)[1] % LENGTH_STEP], [0, 0]])
    mask = tf.sequence_mask(lengths, tf.shape(padded)[1], tf.float32)
    return {FEATURES: padded, MASK: mask[..., None]}


def is_default(model: keras.Model) -> bool:
    """Says whether a model is made of these layers, and so suits its task's optimizer."""
    return any(isinstance(layer, Activation) for layer in model.layers)


def is_spectral(width: int) -> bool:
    return width <= _MOST_BANDS


def inputs(width: int) -> dict[str, Any]:
    return {
        FEATURES: keras.Input((None, width), name=FEATURES),
        MASK: keras.Input((None, 1), name=MASK),
    }


def stem(
    given: dict[str, Any], size: int, dropout: float, *, with_levels: bool = False
) -> tuple[Any, Any]:
    """Returns [batch, frames, size] and its mask. Spectral frames become four times fewer.

    The convolutions see each band minus its mean over 4 s, which removes most of what a microphone
    and a voice add. `with_levels` joins those means to the result, for steady sounds.
    """
    layers, hidden, mask = keras.layers, given[FEATURES], given[MASK]
    if is_spectral(hidden.shape[-1]):
        clipped = _clipped(hidden) * mask
        sums, counts = (_near(values) for values in (clipped, mask))
        levels = sums / (counts + 1e-9)
        hidden = (clipped - layers.UpSampling1D(LENGTH_STEP)(levels)) * mask
        hidden = keras.ops.expand_dims(hidden, -1)
        for filters, stride in ((16, 2), (32, 2), (48, 1)):
            mask = layers.MaxPooling1D(stride)(mask)
            hidden = layers.Conv2D(filters, 3, (stride, 2), "same", use_bias=False)(hidden)
            hidden = Activation()([hidden, mask])
        hidden = layers.Reshape((-1, hidden.shape[2] * hidden.shape[3]))(hidden)
        if with_levels:
            hidden = layers.Concatenate()([hidden, layers.UpSampling1D(LENGTH_STEP // 4)(levels)])
    hidden = layers.SpatialDropout1D(dropout)(hidden)
    return Activation()([layers.Dense(size, use_bias=False)(hidden), mask]), mask


def blocks(hidden: Any, mask: Any, dilations: Sequence[int], dropout: float) -> Any:
    """Residual convolutions over time. Each reaches twice its dilation, in frames, either way."""
    for dilation in dilations:
        convolution = keras.layers.Conv1D(
            hidden.shape[-1], 5, padding="same", dilation_rate=dilation, use_bias=False
        )
        hidden = hidden + keras.layers.Dropout(dropout)(Activation()([convolution(hidden), mask]))
    return hidden


def clip_model(width: int, classes: int, activation: str) -> keras.Model:
    """Returns a model with one result for a clip, from the mean and the maximum over its frames."""
    given = inputs(width)
    size, dilations, dropout = (128, (1, 1), 0.1) if is_spectral(width) else (256, (1,), 0.2)
    hidden, mask = stem(given, size, dropout, with_levels=True)
    hidden = blocks(hidden, mask, dilations, dropout)
    # No value is negative, so the zeros of padding are never above the maximum.
    parts = [_mean(hidden, mask), keras.ops.max(hidden, axis=1)]
    if is_spectral(width):
        parts.append(keras.layers.Dense(64, "relu")(_mean(_clipped(given[FEATURES]), given[MASK])))
    joined = keras.layers.Dropout(0.2)(keras.layers.Concatenate()(parts))
    # Small weights, so that every label starts about equally likely.
    head = keras.layers.Dense(
        classes, activation, kernel_initializer=keras.initializers.RandomNormal(0, 0.01)
    )
    return keras.Model(given, head(joined))


def _clipped(features: Any) -> Any:
    """A band that is empty in the corpus has almost no variance, so any noise there is huge."""
    return keras.ops.clip(features, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)


def _mean(values: Any, mask: Any) -> Any:
    return keras.ops.sum(values * mask, axis=1) / keras.ops.sum(mask, axis=1)


def _near(values: Any) -> Any:
    """Averages each block of `LENGTH_STEP` frames with the twelve on either side."""
    coarse = keras.layers.ZeroPadding1D(12)(keras.layers.AveragePooling1D(LENGTH_STEP)(values))
    return keras.layers.AveragePooling1D(25, 1)(coarse)


@keras.saving.register_keras_serializable("tfx_audio")
class Activation(keras.layers.Layer):
    """Batch normalisation and ReLU of the real frames of [batch, frames, ..., channels].

    Padding would sway the statistics from batch to batch, so it is left out, and becomes zeros.
    """

    def build(self, shapes: Any) -> None:
        def weight(name: str, initializer: str, trainable: bool) -> Any:
            return self.add_weight(shapes[0][-1:], initializer, trainable=trainable, name=name)

        self.gamma, self.beta = weight("gamma", "ones", True), weight("beta", "zeros", True)
        self.mean, self.variance = weight("mean", "zeros", False), weight("variance", "ones", False)
        self.batches = self.add_weight((), "zeros", trainable=False, name="batches")

    def compute_output_shape(self, shapes: Any) -> Any:
        return shapes[0]

    def call(self, inputs: Any, training: Any = None) -> Any:
        values, mask = inputs
        if not (training and self.trainable):
            scale = self.gamma * tf.math.rsqrt(self.variance + _EPSILON)
            active = tf.nn.relu(values * scale + (self.beta - self.mean * scale))
            return active * with_rank(mask, len(values.shape))
        places = tf.where(mask[..., 0] > 0)
        real = tf.gather_nd(values, places)
        # As one image, for the fused kernel, which saves a quarter of a step on a CPU.
        image = tf.reshape(real, [tf.shape(real)[0], 1, -1, values.shape[-1]])
        image, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            image, self.gamma, self.beta, epsilon=_EPSILON
        )
        # The moving averages adapt quickly at first, or a short training would use their defaults.
        momentum = tf.minimum(_MOMENTUM, self.batches / (self.batches + 3))
        for moving, found in ((self.mean, mean), (self.variance, variance)):
            moving.assign(momentum * moving + (1 - momentum) * found)
        self.batches.assign_add(1.0)
        active = tf.reshape(tf.nn.relu(image), tf.shape(real))
        return tf.ensure_shape(
            tf.scatter_nd(places, active, tf.shape(values, tf.int64)), values.shape
        )
