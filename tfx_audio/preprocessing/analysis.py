"""The steps that need a pass over the training split."""

from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from tfx_audio.preprocessing.clips import column

LABELS = "labels"
_LEAST_VARIANCE = 1e-10


def normalize(features: tf.RaggedTensor) -> tf.RaggedTensor:
    """Gives each column of [batch, (frames), width] zero mean and unit variance over the corpus.

    Every real frame counts once. There is no padding to count.
    """
    frames = features.flat_values
    mean = tft.mean(frames, reduce_instance_dims=False)
    variance = tft.var(frames, reduce_instance_dims=False)
    scale = tf.where(variance > _LEAST_VARIANCE, tf.math.rsqrt(variance), 1.0)
    return features.with_flat_values((frames - mean) * scale)


def label_ids(labels: Any) -> tf.Tensor:
    """Returns int64 [batch] positions in the vocabulary "labels"; -1 for one not in training."""
    labels = column(labels)
    if labels.dtype != tf.string:
        labels = tf.strings.as_string(labels)
    return tft.compute_and_apply_vocabulary(labels, vocab_filename=LABELS)
