"""The steps for `from_records(augment=[...])`. `probability` is the share of clips changed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.common.checks import positive_number, whole_number
from tfx_audio.common.errors import OptionError
from tfx_audio.features import augment, filtering, sounds
from tfx_audio.features.augment import check_range, integers, seed_for
from tfx_audio.features.clips import Clips, Origins, with_rank
from tfx_audio.features.steps import Step

# How far the direct sound of a made-up room is above its echoes, in dB.
_DIRECT_DB = (-3.0, 10.0)


class RandomGain(Step):
    """Scales each clip. The result is not clipped.

    Args:
        min_db, max_db: The range of the gain, in decibels.
        probability: The share of clips to change.

    Examples:
        >>> step = features.RandomGain(min_db=-12, max_db=0)
        >>> train = data.from_records("dataset", augment=[step])
    """

    def __init__(
        self, *, min_db: float = -6.0, max_db: float = 6.0, probability: float = 1.0
    ) -> None:
        super().__init__(probability)
        check_range(min_db, max_db, "dB")
        self._range = {"min_db": min_db, "max_db": max_db}

    def change(self, clips: Clips, chosen: tf.Tensor, seed: tf.Tensor, _: int | None) -> Clips:
        return clips._replace(values=augment.random_gain(clips.values, seed=seed, **self._range))


class TimeShift(Step):
    """Moves each clip by up to `max_shift` samples either way, within its own length.

    Args:
        max_shift: In samples. A short clip keeps at least half of itself.
        probability: The share of clips to change.

    Examples:
        >>> step = features.TimeShift(1600)
        >>> train = data.from_records("dataset", augment=[step])
    """

    def __init__(self, max_shift: int, *, probability: float = 1.0) -> None:
        super().__init__(probability)
        self._most = whole_number("max_shift", max_shift, least=0)

    def change(self, clips: Clips, chosen: tf.Tensor, seed: tf.Tensor, _: int | None) -> Clips:
        # A short clip keeps at least half of itself.
        most = tf.cast(tf.minimum(clips.lengths // 2, self._most), tf.int32)
        shifts = integers(tf.shape(most), seed, 2 * most + 1) - most

        def shifted(clip: tf.Tensor, shift: tf.Tensor) -> tf.Tensor:
            padded = tf.pad(clip, [[tf.maximum(shift, 0), tf.maximum(-shift, 0)]])
            return padded[tf.maximum(-shift, 0) :][: tf.size(clip)]

        values = tf.ensure_shape(_each(shifted, clips, chosen, shifts), clips.values.shape)
        return Clips(values, clips.lengths, clips.origins.moved(clips.lengths, shift=shifts))


class SpeedChange(Step):
    """Plays each clip faster or slower, which changes its length and its pitch.

    Args:
        min_speed, max_speed: The range, from 0.5 to 2. Speeds are drawn in steps of 0.01.
        probability: The share of clips to change.

    Examples:
        >>> step = features.SpeedChange(min_speed=0.8, max_speed=1.2)
        >>> train = data.from_records("dataset", augment=[step])
    """

    def __init__(
        self, *, min_speed: float = 0.9, max_speed: float = 1.1, probability: float = 1.0
    ) -> None:
        super().__init__(probability)
        check_range(min_speed, max_speed, "times the speed")
        self._least, self._most = (round(s * filtering.UNCHANGED) for s in (min_speed, max_speed))
        if self._least < filtering.SLOWEST or self._most > filtering.FASTEST:
            raise OptionError(f"The speeds are {min_speed} to {max_speed}; keep within 0.5 to 2.")
        self.stretch = max(1.0, filtering.UNCHANGED / self._least)

    def change(self, clips: Clips, chosen: tf.Tensor, seed: tf.Tensor, _: int | None) -> Clips:
        speeds = self._least + integers(tf.shape(chosen), seed, self._most - self._least + 1)
        speeds = tf.where(chosen, speeds, filtering.UNCHANGED)
        lengths = filtering.length_at(tf.cast(speeds, tf.int64), clips.lengths)
        width = tf.cast(tf.reduce_max(lengths), tf.int32)
        values = _each(filtering.at_speed, clips, speeds != filtering.UNCHANGED, speeds, width)
        scale = filtering.UNCHANGED / tf.cast(speeds, tf.float64)
        return Clips(values, lengths, clips.origins.moved(lengths, scale=scale))


class AddNoise(Step):
    """Adds noise over each clip's true length, at a random signal-to-noise ratio.

    Args:
        noise: A dataset's folder or `Records`, of which each clip gets a random stretch of a
            random record, looped if it is short. Or one recording of [time]; white noise if None.
        min_snr_db, max_snr_db: The range of the ratio, in decibels.
        probability: The share of clips to change.

    Examples:
        >>> step = features.AddNoise(min_snr_db=10)
        >>> train = data.from_records("dataset", augment=[step])
    """

    def __init__(
        self,
        noise: Any = None,
        *,
        min_snr_db: float = 5.0,
        max_snr_db: float = 30.0,
        probability: float = 1.0,
    ) -> None:
        super().__init__(probability)
        check_range(min_snr_db, max_snr_db, "dB")
        self._range = min_snr_db, max_snr_db
        self._sounds, self._recording = _source("noise", noise, from_peak=False)
        self.python_bytes = self._sounds.record_bytes if self._sounds else 0

    def check(self, sample_rate: int | None) -> None:
        if self._sounds:
            self._sounds.check(sample_rate)

    def change(self, clips: Clips, chosen: tf.Tensor, seed: tf.Tensor, _: int | None) -> Clips:
        if self._sounds:
            noise = self._sounds.draw(seed, tf.where(chosen, clips.lengths, 0), clips.width)
        else:
            noise = augment.noise_like(clips.values, self._recording, seed)
        values = augment.at_snr(clips.values, noise, clips.lengths, seed, *self._range)
        return clips._replace(values=values)


class Reverberate(Step):
    """Puts each clip in a room. It keeps its length, its level and its timing.

    Args:
        responses: A dataset's folder or `Records` of impulse responses, or one response of
            [time]. If None, each clip gets a made-up room.
        min_seconds, max_seconds: The range of the time in which a made-up room fades by 60 dB.
            A given response is cut to `max_seconds`.
        probability: The share of clips to change.

    Examples:
        >>> step = features.Reverberate(max_seconds=0.5, probability=0.3)
        >>> train = data.from_records("dataset", augment=[step])
    """

    def __init__(
        self,
        responses: Any = None,
        *,
        min_seconds: float = 0.1,
        max_seconds: float = 1.0,
        probability: float = 1.0,
    ) -> None:
        super().__init__(probability)
        self._least = positive_number("min_seconds", min_seconds)
        self._most = positive_number("max_seconds", max_seconds)
        self._sounds, self._response = _source("responses", responses, from_peak=True)
        if responses is None:
            check_range(min_seconds, max_seconds, "s")
        self.python_bytes = self._sounds.record_bytes if self._sounds else 0

    def check(self, sample_rate: int | None) -> None:
        if sample_rate is None:
            raise OptionError("Reverberate needs audio at one known rate. Store a sample_rate.")
        if self._sounds:
            self._sounds.check(sample_rate)

    def change(self, clips: Clips, chosen: tf.Tensor, seed: tf.Tensor, rate: int | None) -> Clips:
        assert rate is not None
        width = tf.minimum(max(2, round(self._most * rate)), clips.width)
        if self._sounds:
            wanted = tf.where(chosen, tf.cast(width, tf.int64), 0)
            responses = self._sounds.draw(seed, wanted, width)
        elif self._response is not None:
            direct = self._response[np.argmax(np.abs(self._response)) :]
            responses = tf.tile(tf.constant(direct)[None, :width], [tf.size(chosen), 1])
        else:
            responses = self._made_up(tf.size(chosen), width, seed, rate)

        def in_room(clip: tf.Tensor, response: tf.Tensor) -> tf.Tensor:
            wet = filtering.convolved(clip, response)
            return tf.where(tf.norm(wet) > 0, wet * (tf.norm(clip) / tf.norm(wet)), clip)

        values = _each(in_room, clips, chosen, responses)
        return clips._replace(values=tf.ensure_shape(values, clips.values.shape))

    def _made_up(self, count: tf.Tensor, width: tf.Tensor, seed: tf.Tensor, rate: int) -> tf.Tensor:
        fade = tf.random.stateless_uniform([count, 1], seed_for(seed, 0), self._least, self._most)
        direct_db = tf.random.stateless_uniform([count, 1], seed_for(seed, 1), *_DIRECT_DB)
        seconds = tf.cast(tf.range(1, tf.maximum(width, 1)), tf.float32) / rate
        echoes = tf.random.stateless_normal([count, tf.size(seconds)], seed_for(seed, 2))
        echoes = tf.math.l2_normalize(echoes * tf.exp(np.log(1e-3) * seconds / fade), 1)
        return tf.concat([10 ** (direct_db / 20), echoes], 1)


class Mixup(Step):
    """Mixes each clip with another of its batch, and their labels in the same shares.

    Args:
        alpha: The shares are drawn from Beta(alpha, alpha). Smaller keeps one clip more dominant.
        probability: The share of clips to change.

    Examples:
        >>> step = features.Mixup(alpha=0.4)
        >>> train = data.from_records("dataset", label="label", augment=[step])
    """

    mixes = True

    def __init__(self, *, alpha: float = 0.2, probability: float = 1.0) -> None:
        super().__init__(probability)
        self._alpha = positive_number("alpha", alpha)

    def change(self, clips: Clips, chosen: tf.Tensor, seed: tf.Tensor, _: int | None) -> Clips:
        count = tf.size(chosen)
        offsets = 1 + integers([count], seed_for(seed, 0), tf.maximum(count - 1, 1))
        partners = (tf.range(count) + offsets) % count
        pair = tf.random.stateless_gamma(
            [2, count], seed_for(seed, 1), self._alpha, dtype=tf.float64
        )
        share = tf.reduce_max(pair, 0) / tf.reduce_sum(pair, 0)
        weight = with_rank(tf.cast(share, tf.float32), clips.values.shape.rank)
        values = weight * clips.values + (1 - weight) * tf.gather(clips.values, partners)
        others = Origins(*(tf.gather(field, partners) for field in clips.origins))
        return Clips(
            tf.ensure_shape(values, clips.values.shape),
            tf.maximum(clips.lengths, tf.gather(clips.lengths, partners)),
            clips.origins.mixed(others, share),
        )


class SpecAugment(Step):
    """`spec_augment` within each clip's true frames. It runs after the features.

    Args:
        time_masks, max_frames, band_masks, max_bands, value: As for `spec_augment`.
        probability: The share of clips to change.

    Examples:
        >>> step = features.SpecAugment(max_frames=5)
        >>> train = data.from_records("dataset", features="log_mel", augment=[step])
    """

    after_features = True

    def __init__(
        self,
        *,
        time_masks: int = 2,
        max_frames: int = 20,
        band_masks: int = 2,
        max_bands: int = 8,
        value: float | None = None,
        probability: float = 1.0,
    ) -> None:
        super().__init__(probability)
        self._options: dict[str, Any] = {
            "time_masks": time_masks,
            "max_frames": max_frames,
            "band_masks": band_masks,
            "max_bands": max_bands,
            "value": value,
        }

    def change(self, clips: Clips, chosen: tf.Tensor, seed: tf.Tensor, _: int | None) -> Clips:
        return clips._replace(
            values=augment.spec_augment(
                clips.values, seed=seed, num_frames=clips.lengths, **self._options
            )
        )


def _source(name: str, given: Any, *, from_peak: bool) -> tuple[sounds.Sounds | None, Any]:
    """Returns a dataset to draw from, or else the one recording given, if any."""
    if sounds.is_dataset(given):
        return sounds.Sounds(name, given, from_peak=from_peak), None
    if given is None:
        return None, None
    recording = np.asarray(given)
    if recording.ndim != 1 or not recording.size or recording.dtype.kind not in "if":
        raise OptionError(f"{name} is not a dataset's folder, Records, or samples of [time].")
    return None, recording.astype(np.float32)


def _each(
    function: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    clips: Clips,
    chosen: tf.Tensor,
    extras: tf.Tensor,
    width: tf.Tensor | None = None,
) -> tf.Tensor:
    """Changes the chosen clips one at a time, without their padding, and pads them again."""

    def one(row: tuple[tf.Tensor, ...]) -> tf.Tensor:
        padded, length, is_chosen, extra = row
        clip = padded[:length]
        result = tf.cond(is_chosen & (length > 0), lambda: function(clip, extra), lambda: clip)
        return tf.pad(result, [[0, (clips.width if width is None else width) - tf.size(result)]])

    rows = clips.values, clips.lengths, chosen, extras
    return tf.map_fn(one, rows, fn_output_signature=tf.TensorSpec([None]), parallel_iterations=1)
