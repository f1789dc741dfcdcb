"""Stored bytes to samples and back, in TensorFlow ops."""

from collections.abc import Callable

import tensorflow as tf


def decode(audio: tf.Tensor, count: tf.Tensor, is_float: tf.Tensor | bool = False) -> tf.Tensor:
    """Returns the `count` samples in one bytes value as float32 [count].

    Their width follows from the size. Two bytes mean PCM16, or float16 if `is_float`.
    """
    width = tf.strings.length(audio) // tf.maximum(tf.cast(count, tf.int32), 1)

    def read(dtype: tf.DType) -> Callable[[], tf.Tensor]:
        return lambda: tf.cast(tf.io.decode_raw(audio, dtype), tf.float32)

    # Not tf.switch_case, which TF Transform cannot analyse.
    samples = tf.cond(
        width == 2,
        lambda: tf.cond(
            tf.convert_to_tensor(is_float), read(tf.float16), lambda: read(tf.int16)() * (1 / 32768)
        ),
        lambda: tf.cond(width == 8, read(tf.float64), read(tf.float32)),
    )
    return tf.reshape(samples, [count])


def encode(samples: tf.Tensor, *, pcm16: bool) -> tf.Tensor:
    """Returns float32 [count] samples as the bytes that ingest would store."""
    if pcm16:
        samples = tf.cast(tf.clip_by_value(tf.round(samples * 32768), -32768, 32767), tf.int16)
    # No op undoes decode_raw, but a serialized tensor ends in its raw content.
    serialized = tf.io.serialize_tensor(samples)
    size = tf.size(samples) * samples.dtype.size
    return tf.strings.substr(serialized, tf.strings.length(serialized) - size, size)
