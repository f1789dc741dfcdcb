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
    """Scales each clip of [..., time]. The result is not clipped.

    Args:
        waveform: The clips. The result is float32, of the same shape.
        seed: A whole number, or a tensor of two. The same seed gives the same result.
        min_db, max_db: The range of the gain, in decibels.

    Examples:
        >>> features.random_gain(tf.ones([2]), seed=1, min_db=20, max_db=20).numpy().round()
        array([10., 10.], dtype=float32)
    """
    waveform = as_waveform(waveform)
    return waveform * 10 ** (_decibels(waveform, seed_for(seed, 0), min_db, max_db) / 20)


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
        seed: A whole number, or a tensor of two. The same seed gives the same result.
        min_snr_db, max_snr_db: The range of the ratio, in decibels.
        num_samples: Each clip's length, so that padding is neither measured nor filled. By default
            the zeros at the end of a clip are taken for padding.

    Examples:
        >>> noisy = features.mix_noise(tf.ones([8000]), seed=1, min_snr_db=20, max_snr_db=20)
        >>> round(float(np.std(noisy)), 2)
        0.1
    """
    waveform = as_waveform(waveform)
    added = noise_like(waveform, noise, seed)
    lengths = length_of(waveform != 0) if num_samples is None else num_samples
    return at_snr(waveform, added, lengths, seed, min_snr_db, max_snr_db)


def noise_like(waveform: tf.Tensor, recording: Any, seed: Any) -> tf.Tensor:
    shape = tf.shape(waveform)
    if recording is None:
        return tf.random.stateless_normal(shape, seed_for(seed, 1))
    recording = tf.ensure_shape(as_waveform(recording), [None])
    starts = integers(_per_clip(waveform), seed_for(seed, 1), tf.size(recording))
    return tf.gather(recording, (starts + tf.range(shape[-1])) % tf.size(recording))


def at_snr(
    waveform: tf.Tensor, noise: tf.Tensor, lengths: Any, seed: Any, least: float, most: float
) -> tf.Tensor:
    """Adds noise of the same shape to the true length of each clip."""
    inside = tf.sequence_mask(lengths, tf.shape(waveform)[-1], tf.float32)
    signal, noise = waveform * inside, noise * inside
    ratio = tf.math.divide_no_nan(*(tf.norm(x, axis=-1, keepdims=True) for x in (signal, noise)))
    snr = _decibels(waveform, seed_for(seed, 2), least, most)
    return tf.ensure_shape(waveform + noise * (ratio * 10 ** (-snr / 20)), waveform.shape)


def length_of(is_set: tf.Tensor) -> tf.Tensor:
    """Returns the place after the last True on the last axis; 0 if there is none."""
    places = tf.range(1, tf.shape(is_set)[-1] + 1)
    return tf.cast(tf.maximum(tf.reduce_max(tf.where(is_set, places, 0), -1), 0), tf.int64)


def time_shift(waveform: Any, *, seed: Any, max_shift: int) -> tf.Tensor:
    """Moves each clip of [..., time] by up to `max_shift` samples either way, adding zeros.

    Args:
        waveform: The clips. The result is float32, of the same shape.
        seed: A whole number, or a tensor of two. The same seed gives the same result.
        max_shift: In samples.

    Examples:
        >>> features.time_shift(tf.ones([4, 8000]), seed=1, max_shift=800).shape
        TensorShape([4, 8000])
    """
    waveform = as_waveform(waveform)
    whole_number("max_shift", max_shift, least=0)
    rank = waveform.shape.rank
    padded = tf.pad(waveform, [[0, 0]] * (rank - 1) + [[max_shift, max_shift]])
    starts = integers(_per_clip(waveform), seed_for(seed, 3), 2 * max_shift + 1)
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
    num_frames: Any = None,
) -> tf.Tensor:
    """Hides random runs of frames and of bands in each clip of [..., frames, bands].

    Args:
        features: Such as log-mel. The result has the same shape.
        seed: A whole number, or a tensor of two. The same seed gives the same result.
        time_masks, max_frames: How many runs of frames to hide. Each is from 0 to this long.
        band_masks, max_bands: The same for bands.
        value: What to fill them with. By default the clip's mean, since zero is loud in decibels.
        num_frames: Each clip's length, so that its padding is neither measured nor changed.

    Examples:
        >>> features.spec_augment(features.log_mel(tf.ones([4, 8000])), seed=1).shape
        TensorShape([4, 48, 64])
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
    lengths = tf.fill(clips, frames) if num_frames is None else tf.cast(num_frames, tf.int32)
    lengths = lengths[..., None, None]
    inside = tf.range(frames)[:, None] < lengths
    in_time = _runs(clips, frames, lengths, time_masks, max_frames, seed_for(seed, 4))
    in_bands = _runs(clips, bands, bands, band_masks, max_bands, seed_for(seed, 5))
    total = tf.reduce_sum(tf.where(inside, features, 0.0), [-2, -1], keepdims=True)
    fill = total / tf.cast(lengths * bands, tf.float32) if value is None else float(value)
    hidden = inside & (in_time[..., None] | in_bands[..., None, :])
    return tf.ensure_shape(tf.where(hidden, fill, features), features.shape)


def seed_for(seed: Any, purpose: int) -> tf.Tensor:
    """Derives a seed for each draw, so that functions given one seed do not move together."""
    pair = tf.broadcast_to(tf.cast(tf.convert_to_tensor(seed, dtype_hint=tf.int64), tf.int64), [2])
    return tf.random.fold_in(pair, purpose)


def _per_clip(waveform: tf.Tensor) -> tf.Tensor:
    return tf.concat([tf.shape(waveform)[:-1], [1]], 0)


def integers(shape: Any, seed: tf.Tensor, below: Any) -> tf.Tensor:
    return tf.random.stateless_uniform(shape, seed, 0, tf.int32.max, tf.int32) % below


def check_range(least: float, most: float, unit: str) -> None:
    if least > most:
        raise OptionError(
            f"The range from {least} to {most} {unit} is empty; give the lower first."
        )


def _decibels(waveform: tf.Tensor, seed: tf.Tensor, least: float, most: float) -> tf.Tensor:
    check_range(least, most, "dB")
    drawn = tf.random.stateless_uniform(_per_clip(waveform), seed, least, most)
    return tf.ensure_shape(drawn, waveform.shape[:-1].concatenate([1]))


def _runs(
    clips: tf.Tensor, padded: tf.Tensor, size: tf.Tensor, count: int, widest: int, seed: tf.Tensor
) -> tf.Tensor:
    shape = tf.concat([clips, [count, 1]], 0)
    widths = integers(shape, seed, tf.minimum(widest, size) + 1)
    starts = integers(shape, tf.random.fold_in(seed, 1), size - widths + 1)
    places = tf.range(padded)
    return tf.reduce_any((places >= starts) & (places < starts + widths), axis=-2)
