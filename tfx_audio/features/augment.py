"""Random changes that are a function of their seed.

`seed` is an integer or a pair of them. The same seed gives the same change, so give each batch
its own, as `from_records(augment=...)` does. Each clip of a batch is changed differently.
"""

from typing import Any

import tensorflow as tf

from tfx_audio.common.checks import whole_number
from tfx_audio.common.errors import OptionError
from tfx_audio.features.spectral import as_waveform


def random_gain(
    waveform: Any, *, seed: Any, min_db: float = -6.0, max_db: float = 6.0
) -> tf.Tensor:
    """Scales each clip of [..., time]. The result is not clipped."""
    waveform = as_waveform(waveform)
    return waveform * 10 ** (_decibels(waveform, _seed(seed, 0), min_db, max_db) / 20)


def mix_noise(
    waveform: Any,
    noise: Any = None,
    *,
    seed: Any,
    min_snr_db: float = 5.0,
    max_snr_db: float = 30.0,
    num_samples: Any = None,
) -> tf.Tensor:
    """Adds noise to each clip of [..., time], at a random signal-to-noise ratio.

    Args:
        waveform: The clips.
        noise: A recording of [time] to take random stretches of, looped; white noise if None.
        seed: See the module.
        min_snr_db, max_snr_db: The range of the ratio.
        num_samples: Each clip's length, so that padding is neither measured nor filled.
    """
    waveform = as_waveform(waveform)
    shape = tf.shape(waveform)
    if noise is None:
        added = tf.random.stateless_normal(shape, _seed(seed, 1))
    else:
        noise = tf.ensure_shape(as_waveform(noise), [None])
        starts = _integers(_per_clip(waveform), _seed(seed, 1), tf.size(noise))
        added = tf.gather(noise, (starts + tf.range(shape[-1])) % tf.size(noise))
    if num_samples is not None:
        added *= tf.sequence_mask(num_samples, shape[-1], tf.float32)
    ratio = tf.math.divide_no_nan(*(tf.norm(x, axis=-1, keepdims=True) for x in (waveform, added)))
    snr = _decibels(waveform, _seed(seed, 2), min_snr_db, max_snr_db)
    return tf.ensure_shape(waveform + added * ratio * 10 ** (-snr / 20), waveform.shape)


def time_shift(waveform: Any, *, seed: Any, max_shift: int) -> tf.Tensor:
    """Moves each clip of [..., time] by up to `max_shift` samples either way, adding zeros."""
    waveform = as_waveform(waveform)
    whole_number("max_shift", max_shift, least=0)
    rank = waveform.shape.rank
    padded = tf.pad(waveform, [[0, 0]] * (rank - 1) + [[max_shift, max_shift]])
    starts = _integers(_per_clip(waveform), _seed(seed, 3), 2 * max_shift + 1)
    shifted = tf.gather(
        padded, starts + tf.range(tf.shape(waveform)[-1]), axis=rank - 1, batch_dims=rank - 1
    )
    return tf.ensure_shape(shifted, waveform.shape)


def spec_augment(
    features: Any,
    *,
    seed: Any,
    time_masks: int = 2,
    max_frames: int = 20,
    band_masks: int = 2,
    max_bands: int = 8,
    value: float | None = None,
) -> tf.Tensor:
    """Hides random runs of frames and of bands in each clip of [..., frames, bands].

    Each run's width is drawn from 0 to its maximum. It is filled with `value`, or by default with
    the clip's mean, since zero is loud in decibels.
    """
    features = tf.cast(features, tf.float32)
    clips, frames, bands = tf.shape(features)[:-2], tf.shape(features)[-2], tf.shape(features)[-1]
    for name, count in (
        ("time_masks", time_masks),
        ("max_frames", max_frames),
        ("band_masks", band_masks),
        ("max_bands", max_bands),
    ):
        whole_number(name, count, least=0)
    in_time = _runs(clips, frames, time_masks, max_frames, _seed(seed, 4))
    in_bands = _runs(clips, bands, band_masks, max_bands, _seed(seed, 5))
    fill = tf.reduce_mean(features, [-2, -1], keepdims=True) if value is None else float(value)
    return tf.ensure_shape(
        tf.where(in_time[..., None] | in_bands[..., None, :], fill, features), features.shape
    )


def _seed(seed: Any, purpose: int) -> tf.Tensor:
    """Derives a seed for each draw, so that functions given one seed do not move together."""
    pair = tf.broadcast_to(tf.cast(tf.convert_to_tensor(seed, dtype_hint=tf.int64), tf.int64), [2])
    return tf.random.fold_in(pair, purpose)


def _per_clip(waveform: tf.Tensor) -> tf.Tensor:
    return tf.concat([tf.shape(waveform)[:-1], [1]], 0)


def _integers(shape: tf.Tensor, seed: tf.Tensor, below: Any) -> tf.Tensor:
    return tf.random.stateless_uniform(shape, seed, 0, tf.int32.max, tf.int32) % below


def _decibels(waveform: tf.Tensor, seed: tf.Tensor, least: float, most: float) -> tf.Tensor:
    if least > most:
        raise OptionError(f"The range from {least} to {most} dB is empty; give the lower first.")
    drawn = tf.random.stateless_uniform(_per_clip(waveform), seed, least, most)
    return tf.ensure_shape(drawn, waveform.shape[:-1].concatenate([1]))


def _runs(clips: tf.Tensor, size: tf.Tensor, count: int, widest: int, seed: tf.Tensor) -> tf.Tensor:
    shape = tf.concat([clips, [count, 1]], 0)
    widths = _integers(shape, seed, tf.minimum(widest, size) + 1)
    starts = _integers(shape, tf.random.fold_in(seed, 1), size - widths + 1)
    places = tf.range(size)
    return tf.reduce_any((places >= starts) & (places < starts + widths), axis=-2)
