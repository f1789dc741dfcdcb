"""Stored bytes to samples and back, in TensorFlow ops."""

from collections.abc import Callable

import tensorflow as tf

from tfx_audio.records.audio_encodings import FLAC_START


def sample_bytes(audio: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Returns the width of each of the `count` samples in raw audio.

    A graph does not take the stated encoding as an input. It would then refuse records of format
    1, and the features that users' own serving functions give it.
    """
    return tf.strings.length(audio) // tf.maximum(tf.cast(count, tf.int32), 1)


def is_flac(audio: tf.Tensor) -> tf.Tensor:
    return tf.equal(tf.strings.substr(audio, 0, len(FLAC_START)), FLAC_START)


def decode(audio: tf.Tensor, count: tf.Tensor, is_float: tf.Tensor | bool = False) -> tf.Tensor:
    """Returns raw samples as float32 [count]. Two bytes mean PCM16, or float16 if `is_float`."""
    width = sample_bytes(audio, count)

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
