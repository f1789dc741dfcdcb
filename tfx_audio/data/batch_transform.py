"""What `from_records` makes of a padded batch. Both of its readers share this."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_audio.common.errors import OptionError
from tfx_audio.data.framing import Framing
from tfx_audio.data.moved_events import MovedEvents
from tfx_audio.data.read_spec import CROP_START, LENGTH, ReadSpec
from tfx_audio.data.targets import Targets
from tfx_audio.features import named
from tfx_audio.features.clips import Clips, Origins
from tfx_audio.features.steps import Augmentation
from tfx_audio.records import events
from tfx_audio.records.decoder import AUDIO

FEATURES, FRAMES, MASK = "features", "num_frames", "mask"
_FULL_SCALE = {"int16": 2**15, "int32": 2**31}
# A step holds its input and its result, and noise or a mask besides.
_STEP_COPIES = 3


class Features:
    """The `features` option: a name with its options, a function, or nothing.

    Attributes:
        counts_frames: Whether each clip's true number of frames is known.
        growth: The bytes that exist while they are computed, for each byte of audio.
    """

    def __init__(self, given: Any, options: Mapping[str, Any] | None, rates: Sequence[int]) -> None:
        self.name = given if isinstance(given, str) else None
        self.compute: Callable[[tf.Tensor], tf.Tensor] | None = given if callable(given) else None
        self.framing: Framing | None = None
        self.counts_frames, self.growth = self.name is not None, 1.0 + callable(given)
        if self.name is None:
            if options:
                raise OptionError(
                    "feature_options is given, but features is not 'frames', 'log_mel' or 'mfcc'."
                )
            return
        asked = {"sample_rate": (*rates, 16_000)[0], **(options or {})}
        function, settled = named.resolve(self.name, **asked)
        if rates and rates != [settled["sample_rate"]]:
            raise OptionError(
                f"The features need audio at one rate, {settled['sample_rate']} Hz, but the "
                f"records have {rates}."
            )
        self.framing = Framing(settled["window"], settled["hop"], settled.get("pad_end", False))
        self.growth += self.framing.window / self.framing.hop
        self.compute = compute = functools.partial(function, **settled)
        if self.name != "frames":
            # Clip by clip, so that the spectra, several times the audio, never exist for a batch.
            self.compute = lambda audio: tf.map_fn(
                compute, audio, fn_output_signature=tf.float32, parallel_iterations=1
            )

    def __call__(self, clips: Clips) -> Clips:
        assert self.compute
        lengths = self.framing.count(clips.lengths) if self.framing else clips.lengths
        return Clips(self.compute(clips.values), lengths, clips.origins)


@dataclasses.dataclass(frozen=True, kw_only=True)
class BatchTransform:
    """Augments a batch, computes its features, and pairs it with its targets.

    Attributes:
        asked: The stored features that the user gets, or that are paired with the targets.
        rates: Those of the audio.
    """

    spec: ReadSpec
    asked: Sequence[str]
    rates: Sequence[int]
    augmentation: Augmentation
    features: Features
    targets: Targets | None
    lengths: bool
    mask: bool

    def __post_init__(self) -> None:
        used = {"features": self.features.compute, "augment": self.augmentation}
        for option, given in (used | {"lengths": self.lengths, "mask": self.mask}).items():
            if given:
                self.spec.require_audio(option)
        if self.targets and self.targets.framing:
            self.spec.require_audio("A label for each frame")
        if self.mask and self.features.compute and not self.features.counts_frames:
            raise OptionError("mask cannot know the frames of your own features. Use lengths=True.")
        if self.augmentation.mixes and not self.targets:
            raise OptionError("Mixup mixes labels too, so it needs to know them. Give label.")
        if any(s.after_features for s in self.augmentation.steps) and not self.features.compute:
            raise OptionError("A step of augment acts on features. Give features='log_mel' too.")
        if self.spec.has_audio:
            self._check_audio()

    def row_bytes(self, samples: int | None = None) -> float:
        """Returns roughly what a row grows into here, given the stored length of its audio."""
        steps = self.augmentation
        growth = max(self.features.growth, 1 + bool(steps)) + _STEP_COPIES * bool(steps.steps)
        growth *= steps.stretch
        stored = self.spec.row_bytes(samples) - self.spec.text_bytes
        if self.spec.has_audio:
            samples = self.spec.length(samples or self.spec.stored[AUDIO].largest[0])
        made = self.targets.row_bytes(round((samples or 0) * steps.stretch)) if self.targets else 0
        return stored * growth + self.spec.text_bytes + made

    def __call__(self, read: dict[str, tf.Tensor], seed: tf.Tensor) -> Any:
        batch, clips = dict(read), None
        if self.spec.has_audio:
            origins = Origins.of(batch[LENGTH], batch.pop(CROP_START))
            clips = self._augmented(Clips(batch.pop(AUDIO), batch[LENGTH], origins), seed)
            batch |= self._inputs(clips, seed) | self._events(read, clips)
        if not self.targets:
            hidden = self.spec.stored.keys() - {*self.asked, LENGTH}
            return {name: value for name, value in batch.items() if name not in hidden}
        names = [FEATURES if n == AUDIO and self.features.compute else n for n in self.asked]
        names += [FRAMES if self.features.counts_frames else LENGTH] * self.lengths + [
            MASK
        ] * self.mask
        inputs = {name: batch[name] for name in names}
        changed = {name: batch[name] for name in (AUDIO, LENGTH) if name in batch}
        labels = self.targets(read | changed, clips)
        pair = inputs if len(inputs) > 1 else inputs[names[0]], labels
        if not (self.mask and clips and (framing := self.targets.framing)):
            return pair
        weights = tf.sequence_mask(framing.count(clips.lengths), tf.shape(labels)[1], tf.float32)
        return *pair, tf.ensure_shape(weights, labels.shape[:2])

    @property
    def _needs_floats(self) -> bool:
        return bool(self.augmentation.steps) or self.features.name in ("log_mel", "mfcc")

    def _check_audio(self) -> None:
        audio, crop = self.spec.stored[AUDIO], self.spec.crop
        on_samples = any(not (s.after_features or s.mixes) for s in self.augmentation.steps)
        if len(audio.shape) > 1 and (self.features.name or on_samples):
            what = f"features={self.features.name!r}" if self.features.name else "A step of augment"
            raise OptionError(f"{what} needs mono audio. Ingest it so, or pass a function.")
        if self._needs_floats and "float" not in audio.dtype and audio.dtype not in _FULL_SCALE:
            raise OptionError(
                f"The audio is {audio.dtype}, whose full scale is not clear. Write it as floats "
                "from -1 to 1, int16 or int32."
            )
        longest = math.ceil(audio.largest[0] * self.augmentation.stretch)
        if self.targets and self.targets.is_transcript and crop and crop < longest:
            raise OptionError(
                f"crop is {crop:,}, but a clip can have {longest:,} samples, and its transcript "
                "cannot be cut to match. Leave out long clips with Records.where instead."
            )

    def _augmented(self, clips: Clips, seed: tf.Tensor) -> Clips:
        spec, dtype = self.spec, clips.values.dtype.name
        if self.augmentation.steps or (self._needs_floats and dtype == "int32"):
            floats = tf.cast(clips.values, tf.float32)
            clips = clips._replace(values=floats / _FULL_SCALE[dtype] if "int" in dtype else floats)
        stored, clips = clips.values.shape, self.augmentation.of_audio(clips, seed)
        if not self.augmentation.steps:
            return clips
        clips = clips.cut_to(spec.crop) if spec.crop else clips
        clips = clips.padded_to(spec.pad_to) if spec.pad_to else clips
        is_fixed = spec.crop and spec.pad_to and spec.crop <= spec.pad_to
        shape = [stored[0], spec.pad_to if is_fixed else None, *stored[2:]]
        return clips._replace(values=tf.ensure_shape(clips.values, shape))

    def _inputs(self, clips: Clips, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        made, features = {LENGTH: clips.lengths}, self.features
        if features.compute:
            clips = features(clips)
            if not features.counts_frames and any(
                s.after_features for s in self.augmentation.steps
            ):
                frames = tf.shape(clips.values, tf.int64)[1]
                clips = clips._replace(lengths=tf.fill(tf.shape(clips.lengths), frames))
            clips = self.augmentation.of_features(clips, seed)
        made[FEATURES if features.compute else AUDIO] = clips.values
        if features.counts_frames:
            made[FRAMES] = clips.lengths
        if self.mask:
            inside = tf.sequence_mask(clips.lengths, clips.width)
            made[MASK] = tf.ensure_shape(inside, clips.values.shape[:2])
        return made

    def _events(self, read: Mapping[str, tf.Tensor], clips: Clips) -> dict[str, tf.Tensor]:
        is_asked = not set(self.asked).isdisjoint(events.FEATURES)
        is_moved = self.spec.crop or self.augmentation
        if not (is_asked and is_moved and self.rates and events.are_in(self.spec.stored)):
            return {}
        rate = read["sample_rate"] if self.rates[1:] else self.rates[0]
        return MovedEvents.of(read, clips.origins, rate).as_features(rate)
