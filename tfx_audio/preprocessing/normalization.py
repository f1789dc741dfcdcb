"""Normalises features by their mean and variance over the training split."""

import tensorflow as tf
import tensorflow_transform as tft

_LEAST_VARIANCE = 1e-10


def normalize(features: tf.RaggedTensor) -> tf.RaggedTensor:
    """Gives each column of [batch, (frames), width] zero mean and unit variance over the corpus.

    Every real frame counts once. There is no padding to count.

    Args:
        features: Float32 [batch, (frames), width]. The result has the same shape.

    Examples:
        >>> def preprocessing_fn(inputs):
        ...     bands = preprocessing.log_mel(preprocessing.decode(inputs))
        ...     return {"features": preprocessing.normalize(bands)}
    """
    frames = features.flat_values
    # One analyzer for the count and both moments, since each costs Beam a score of stages. In
    # float64, so that the result does not depend on how the corpus was batched.
    wide = tf.cast(frames, tf.float64)
    sums, squares = tf.reduce_sum(wide, 0), tf.reduce_sum(tf.square(wide), 0)
    count = tf.ones_like(sums) * tf.cast(tf.shape(frames)[0], tf.float64)
    totals = tft.sum(tf.stack([count, sums, squares])[None], reduce_instance_dims=False)
    mean, mean_square = (totals[n] / tf.maximum(totals[0], 1) for n in (1, 2))
    variance = mean_square - tf.square(mean)
    # What rounding leaves of a constant column's variance must not be magnified.
    varies = variance > _LEAST_VARIANCE * (1 + mean_square)
    scale = tf.math.rsqrt(tf.where(varies, variance, 1))
    mean, scale = tf.cast(mean, frames.dtype), tf.cast(scale, frames.dtype)
    return features.with_flat_values((frames - mean) * scale)
