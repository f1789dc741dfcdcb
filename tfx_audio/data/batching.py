"""What `from_records` reads, and what it makes of a batch. Both of its readers share this."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.common import checks
from tfx_audio.common.errors import OptionError
from tfx_audio.data import collate
from tfx_audio.features import named, spectral
from tfx_audio.records.decoder import AUDIO, numpy_dtype
from tfx_audio.records.description import Feature
from tfx_audio.records.joined_splits import JoinedSplit

LENGTH = "num_samples"


def dtype_of(feature: Feature) -> np.dtype[Any]:
    name = feature.dtype
    return np.dtype(object) if name in ("string", "bytes") else numpy_dtype(name.encode())


@dataclasses.dataclass(frozen=True)
class ReadSpec:
    """The features to read, and how long the audio among them becomes."""

    stored: dict[str, Feature]
    crop: int | None
    random_crop: bool
    pad_to: int | None

    def __post_init__(self) -> None:
        for name in ("crop", "pad_to"):
            if getattr(self, name) is not None:
                checks.whole_number(name, getattr(self, name))
                self.require_audio(name)
        if self.random_crop and not self.crop:
            raise OptionError("random_crop needs a length; give crop, in samples.")

    @property
    def has_audio(self) -> bool:
        audio = self.stored.get(AUDIO)
        return bool(audio and audio.shape and dtype_of(audio).kind != "O")

    def require_audio(self, option: str) -> None:
        if not self.has_audio:
            raise OptionError(
                f"{option} acts on an array named 'audio', but the columns are {list(self.stored)}."
            )

    def length(self, stored: int) -> int:
        """Returns the padded length of a batch whose longest clip was stored at this length."""
        return max(min(stored, self.crop or stored), self.pad_to or 0)

    def specs(self, batch_size: int | None) -> dict[str, tf.TensorSpec]:
        specs = {}
        for name, feature in self.stored.items():
            shape = list(feature.shape)
            if name == AUDIO and self.has_audio:
                is_fixed = shape[0] is not None or self.length(feature.largest[0]) == self.pad_to
                shape[0] = self.length(feature.largest[0]) if is_fixed else None
            specs[name] = tf.TensorSpec(
                [batch_size, *shape], collate.tensor_dtype(dtype_of(feature))
            )
        if self.has_audio:
            specs[LENGTH] = tf.TensorSpec([batch_size], tf.int64)
        return specs

    def row_bytes(self, samples: int | None = None) -> int:
        """Returns the most bytes in a padded row, given the stored length of its audio."""
        total = 0
        for name, feature in self.stored.items():
            shape = list(feature.largest)
            if name == AUDIO and self.has_audio:
                shape[0] = self.length(samples or shape[0])
            total += math.prod(shape) * (
                64 if dtype_of(feature).kind == "O" else dtype_of(feature).itemsize
            )
        return total


class BatchTransform:
    """Augments a batch, computes its features, and pairs it with its labels."""

    def __init__(
        self,
        records: JoinedSplit,
        clips: ReadSpec,
        *,
        inputs: Sequence[str] | None,
        label: str | None,
        classes: Sequence[str] | None,
        features: str | Callable[[tf.Tensor], tf.Tensor] | None,
        feature_options: Mapping[str, Any] | None,
        augment: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None,
    ) -> None:
        self._inputs, self._label, self._augment = inputs, label, augment
        self._compute = features if callable(features) else None
        self._framing: tuple[int, int] | None = None
        if features or augment:
            clips.require_audio("features" if features else "augment")
        if isinstance(features, str):
            self._choose(features, dict(feature_options or {}), records, clips)
        elif feature_options:
            raise OptionError(
                "feature_options is given, but features is not 'frames', 'log_mel' or 'mfcc'."
            )
        self._classes = None
        if label and dtype_of(clips.stored[label]).kind == "O":
            self._classes = list(records.classes(label) if classes is None else classes)
            missing = sorted(set(records.classes(label)) - set(self._classes)) if classes else []
            if missing:
                raise OptionError(f"classes lacks {missing[:5]}, which the dataset has. Add them.")
            keys = tf.lookup.KeyValueTensorInitializer(
                self._classes, range(len(self._classes)), tf.string, tf.int64
            )
            self._table = tf.lookup.StaticHashTable(keys, -1)

    @property
    def growth(self) -> float:
        """Roughly what the audio grows into here, as a multiple of itself."""
        if self._framing:
            return 1 + self._framing[0] / self._framing[1]
        return 2 if self._compute or self._augment else 1

    def __call__(self, batch: dict[str, tf.Tensor], seed: tf.Tensor) -> Any:
        batch = dict(batch)
        if self._augment:
            batch[AUDIO] = self._augment(batch[AUDIO], seed)
        if self._compute:
            batch["features"] = self._compute(batch.pop(AUDIO))
        if self._framing:
            batch["num_frames"] = spectral.frame_count(batch[LENGTH], *self._framing)
        if not self._label:
            return batch
        label = batch[self._label]
        if self._classes is not None:
            label = self._table.lookup(label)
        assert self._inputs is not None
        inputs = {
            key: batch[key]
            for name in self._inputs
            for key in ["features" if name == AUDIO and self._compute else name]
        }
        return inputs if len(inputs) > 1 else next(iter(inputs.values())), label

    def _choose(
        self, kind: str, options: dict[str, Any], records: JoinedSplit, clips: ReadSpec
    ) -> None:
        if len(clips.stored[AUDIO].shape) > 1:
            raise OptionError(
                f"features={kind!r} needs mono audio. Ingest it so, or pass a function."
            )
        rates = records.sample_rates
        function, options = named.resolve(kind, **{"sample_rate": (*rates, 16_000)[0]} | options)
        if rates and rates != [options["sample_rate"]]:
            raise OptionError(
                f"The features need audio at one rate, {options['sample_rate']} Hz, but the "
                f"records have {rates}."
            )
        self._framing = options["window"], options["hop"]
        self._compute = compute = functools.partial(function, **options)
        if kind != "frames":
            # Clip by clip, so that the spectra, several times the audio, never exist for a batch.
            self._compute = lambda audio: tf.map_fn(
                compute, audio, fn_output_signature=tf.float32, parallel_iterations=1
            )
