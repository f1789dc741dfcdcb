"""Changes of speed and convolution, for one clip of [time]."""

import math

import tensorflow as tf

# Speeds are in hundredths, so this many samples come out for each `speed` that go in.
UNCHANGED = 100
SLOWEST, FASTEST = 50, 200
_HALF_TAPS = 24
_PASSBAND = 0.92


def length_at(speed: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    return (length * UNCHANGED + speed - 1) // speed


def at_speed(clip: tf.Tensor, speed: tf.Tensor) -> tf.Tensor:
    """Resamples with a windowed sinc, as one matrix product over blocks of `speed` samples."""
    blocks, ratio = -(-tf.size(clip) // speed), tf.cast(speed, tf.float32) / UNCHANGED
    after = (blocks + 1) * speed - tf.size(clip) - _HALF_TAPS
    rows = tf.reshape(tf.pad(clip, [[_HALF_TAPS, after]]), [blocks + 1, speed])
    spans = tf.concat([rows[:-1], rows[1:, : 2 * _HALF_TAPS]], 1)
    taps = tf.cast(tf.range(-_HALF_TAPS, speed + _HALF_TAPS), tf.float32)
    distance = taps[:, None] - tf.range(UNCHANGED, dtype=tf.float32) * ratio
    cutoff = _PASSBAND / tf.maximum(ratio, 1)
    angle = math.pi * cutoff * distance
    sinc = tf.where(angle == 0, 1.0, tf.math.divide_no_nan(tf.sin(angle), angle))
    turn = math.pi * tf.minimum(tf.abs(distance) / _HALF_TAPS, 1)
    blackman = 0.42 + 0.5 * tf.cos(turn) + 0.08 * tf.cos(2 * turn)
    samples = tf.reshape(tf.matmul(spans, cutoff * sinc * blackman), [-1])
    return samples[: length_at(tf.cast(speed, tf.int64), tf.size(clip, tf.int64))]


def convolved(clip: tf.Tensor, response: tf.Tensor) -> tf.Tensor:
    """Returns the start of a convolution, as long as the clip."""
    response = response[: tf.size(clip)]
    # Any size but a power of two is several times slower, and so is one long transform.
    powers = tf.constant([1 << n for n in range(8, 30)])
    block = tf.gather(powers, tf.searchsorted(powers, [tf.size(response)]))
    rows = tf.reshape(tf.pad(clip, [[0, -tf.size(clip) % block[0]]]), [-1, block[0]])
    product = tf.signal.rfft(rows, 2 * block) * tf.signal.rfft(response, 2 * block)
    own, tails = tf.split(tf.signal.irfft(product, 2 * block), 2, axis=1)
    return tf.reshape(own + tf.pad(tails[:-1], [[1, 0], [0, 0]]), [-1])[: tf.size(clip)]
