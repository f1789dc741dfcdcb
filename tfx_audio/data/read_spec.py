"""What `from_records` reads of each record. Both of its readers share this."""

import dataclasses
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_audio.common import checks
from tfx_audio.common.errors import OptionError
from tfx_audio.data import collate
from tfx_audio.records.decoder import AUDIO, SHAPE, numpy_dtype
from tfx_audio.records.description import Feature

LENGTH = "num_samples"
# Where each crop starts. No stored feature can end so.
CROP_START = "crop_start" + SHAPE


def dtype_of(feature: Feature) -> np.dtype[Any]:
    name = feature.dtype
    return np.dtype(object) if name in ("string", "bytes") else numpy_dtype(name.encode())


@dataclasses.dataclass(frozen=True)
class ReadSpec:
    """The features to read, and how long the audio among them becomes.

    Attributes:
        text_bytes: What the text and bytes of a large row take.
    """

    stored: dict[str, Feature]
    crop: int | None
    random_crop: bool
    pad_to: int | None
    text_bytes: int = 0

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
            specs[LENGTH] = specs[CROP_START] = tf.TensorSpec([batch_size], tf.int64)
        return specs

    def row_bytes(self, samples: int | None = None) -> int:
        """Returns the most bytes in a padded row, given the stored length of its audio."""
        total = self.text_bytes
        for name, feature in self.stored.items():
            shape = list(feature.largest)
            if name == AUDIO and self.has_audio:
                shape[0] = self.length(samples or shape[0])
            total += math.prod(shape) * (
                64 if dtype_of(feature).kind == "O" else dtype_of(feature).itemsize
            )
        return total
