"""What a step of augmentation is, a user's function as one, and a list of them."""

import abc
import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfx_audio.common.errors import OptionError
from tfx_audio.features.augment import length_of, seed_for
from tfx_audio.features.clips import Clips, Origins
from tfx_audio.features.spectral import as_waveform

# Beyond any that a step draws with.
_CHOOSING, _FIRST_STEP = 99, 100


class Step(abc.ABC):
    """Changes each clip of a padded batch with some probability, as a function of a seed.

    Attributes:
        after_features: Whether it acts on features instead of audio.
        stretch: The most that it can lengthen a clip, as a factor.
        mixes: Whether it mixes clips, and so their labels.
        python_bytes: The most that it holds while it reads a dataset; 0 if it calls no Python.
    """

    after_features = mixes = False
    stretch = 1.0
    python_bytes = 0

    def __init__(self, probability: float) -> None:
        if not (isinstance(probability, numbers.Real) and 0 <= probability <= 1):
            raise OptionError(f"probability is {probability!r}; give a number from 0 to 1.")
        self.probability: float = float(probability)

    def __call__(
        self, values: Any, lengths: Any, seed: Any, *, sample_rate: int = 16_000
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns a changed batch of [batch, time], or of features, and its true lengths."""
        lengths = tf.cast(lengths, tf.int64)
        self.check(sample_rate)
        clips = Clips(as_waveform(values), lengths, Origins.of(lengths))
        return self.sometimes(clips, seed_for(seed, _FIRST_STEP), sample_rate)[:2]

    def check(self, sample_rate: int | None) -> None:  # noqa: B027
        """Raises if the step cannot act on audio of this rate; None is an unknown one."""

    def sometimes(self, clips: Clips, seed: tf.Tensor, sample_rate: int | None) -> Clips:
        draws = tf.random.stateless_uniform(tf.shape(clips.lengths), seed_for(seed, _CHOOSING))
        chosen = draws < self.probability
        changed = self.change(clips, chosen, seed, sample_rate)
        return changed if self.probability == 1 else changed.where(chosen, clips)

    @abc.abstractmethod
    def change(
        self, clips: Clips, chosen: tf.Tensor, seed: tf.Tensor, rate: int | None, /
    ) -> Clips:
        """Returns the changed batch. Rows that are not `chosen` are thrown away."""


class Apply(Step):
    """Your own function as a step.

    Args:
        function: Takes (audio, lengths, seed) and returns (audio, lengths), for a whole padded
            batch. Or takes (audio, seed) and returns audio.
        probability: The share of clips to change.
        after_features: Gives it [batch, frames, bands] and counts of frames instead.

    Examples:
        >>> step = features.Apply(lambda audio, seed: -audio, probability=0.5)
        >>> train = data.from_records("dataset", augment=[step])
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        probability: float = 1.0,
        after_features: bool = False,
    ) -> None:
        super().__init__(probability)
        if not callable(function) or isinstance(function, type):
            raise OptionError(
                f"A step of augment is {function!r}. Give one such as features.SpeedChange(), or "
                "a function of audio, lengths and a seed."
            )
        self._function, self.after_features = function, after_features

    def change(self, clips: Clips, chosen: tf.Tensor, seed: tf.Tensor, _: int | None) -> Clips:
        changed = _through(self._function, clips, seed)
        changed = changed._replace(
            values=tf.ensure_shape(changed.values, [None] * clips.values.shape.rank)
        )
        return changed if self.after_features else changed.silenced_beyond_lengths()


def _takes_lengths(function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return False
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) == 3


def _through(function: Callable[..., Any], clips: Clips, seed: tf.Tensor) -> Clips:
    if _takes_lengths(function):
        result = function(clips.values, clips.lengths, seed)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise OptionError(f"{function!r} takes lengths, so it must return (audio, lengths).")
        values, lengths = tf.convert_to_tensor(result[0]), tf.cast(result[1], tf.int64)
        lengths = tf.minimum(lengths, tf.shape(values, tf.int64)[1])
    else:
        values = function(clips.values, seed)
        if not isinstance(values, tf.Tensor):
            return clips._replace(values=values)
        lengths = _lengths_after(function, clips, values, seed)
    lengths = tf.ensure_shape(lengths, [None])
    is_same = tf.size(lengths) == tf.size(clips.lengths)
    is_same = tf.cond(is_same, lambda: lengths == clips.lengths, lambda: clips.lengths < 0)
    scale = tf.where(is_same, 1.0, math.nan)
    return Clips(values, lengths, clips.origins.moved(clips.lengths, scale=scale))


def _lengths_after(
    function: Callable[..., Any], clips: Clips, result: tf.Tensor, seed: tf.Tensor
) -> tf.Tensor:
    """Finds where clips end, after a function that says nothing of lengths changed the width.

    A clip may end in silence, so the function is also shown a batch of ones and padding.
    """
    rank = clips.values.shape.rank
    is_static = result.shape.rank == rank and result.shape[1] is not None
    if (
        result.shape.rank not in (None, rank)
        or not (result.dtype.is_floating or result.dtype.is_integer)
        or (is_static and result.shape[1] == clips.values.shape[1])
    ):
        return clips.lengths

    def ends(values: tf.Tensor, of_peak: float) -> tf.Tensor:
        shape = tf.shape(values)
        sizes = tf.abs(tf.cast(tf.reshape(values, [shape[0], shape[1], -1]), tf.float32))
        sizes = tf.reduce_max(sizes, 2)
        return length_of(sizes > of_peak * tf.reduce_max(sizes, 1, keepdims=True))

    def measured() -> tf.Tensor:
        ones = clips._replace(values=tf.ones_like(clips.values)).silenced_beyond_lengths()
        probe = function(ones.values, seed)
        is_alike = tf.reduce_all(tf.shape(probe) == tf.shape(result))
        return tf.cond(
            is_alike,
            lambda: tf.maximum(ends(probe, 0.1), ends(result, 0.01)),
            lambda: ends(result, 0.0),
        )

    width = tf.concat([tf.shape(result), [0, 0]], 0)[1]
    is_resized = (tf.rank(result) == rank) & (width != clips.width)
    return tf.cond(is_resized, measured, lambda: clips.lengths)


class Augmentation:
    """What users give as `augment`: a list of steps, one step, or a function of audio and a seed.

    A function on its own gets the audio in its stored dtype, and the batch's own seed.
    """

    def __init__(self, given: Any, sample_rate: int | None) -> None:
        self._rate = sample_rate
        is_bare = callable(given) and not isinstance(given, Step | type)
        self._function = given if is_bare else None
        listed: Sequence[Any] = (
            given if isinstance(given, list | tuple) else [] if is_bare or not given else [given]
        )
        self.steps = [step if isinstance(step, Step) else Apply(step) for step in listed]
        self.stretch = math.prod(step.stretch for step in self.steps)
        self.mixes = sum(step.mixes for step in self.steps)
        self.python_bytes = max((step.python_bytes for step in self.steps), default=0)
        for step in self.steps:
            step.check(sample_rate)

    def __bool__(self) -> bool:
        return bool(self.steps or self._function)

    def of_audio(self, clips: Clips, seed: tf.Tensor) -> Clips:
        if self._function:
            return _through(self._function, clips, seed)
        return self._in_turn(clips, seed, after_features=False)

    def of_features(self, clips: Clips, seed: tf.Tensor) -> Clips:
        return self._in_turn(clips, seed, after_features=True)

    def _in_turn(self, clips: Clips, seed: tf.Tensor, *, after_features: bool) -> Clips:
        for number, step in enumerate(self.steps, _FIRST_STEP):
            if step.after_features == after_features:
                clips = step.sometimes(clips, seed_for(seed, number), self._rate)
        return clips
