"""A padded batch on its way through augmentation, and where each of its rows came from."""

from typing import Any, NamedTuple

import tensorflow as tf


class Origins(NamedTuple):
    """The stored clips that can be heard in each row. Every field is [batch, sources].

    Steps never touch labels. They keep this true, and labels are made from it at the end.

    Attributes:
        rows: Each source's row in the batch as it was read.
        shares: How much of the row it is; they add up to 1.
        scale, shift: Its stored sample n is now at n * scale + shift. NaN if no one knows.
        first, last: What is left of it lies between these samples.
    """

    rows: tf.Tensor
    shares: tf.Tensor
    scale: tf.Tensor
    shift: tf.Tensor
    first: tf.Tensor
    last: tf.Tensor

    @classmethod
    def of(cls, lengths: tf.Tensor, crop_starts: Any = 0) -> "Origins":
        last = _column(lengths)
        zeros = tf.zeros_like(last)
        rows = tf.range(tf.shape(lengths)[0])[:, None]
        return cls(rows, zeros + 1, zeros + 1, zeros - _column(crop_starts), zeros, last)

    def moved(self, lengths: tf.Tensor, *, scale: Any = 1.0, shift: Any = 0.0) -> "Origins":
        """Follows rows that were stretched, then shifted, and then cut to `lengths`."""
        scale, shift, ends = _column(scale), _column(shift), _column(lengths)
        return self._replace(
            scale=self.scale * scale,
            shift=self.shift * scale + shift,
            first=tf.maximum(self.first * scale + shift, 0),
            last=tf.minimum(self.last * scale + shift, ends),
        )

    def mixed(self, other: "Origins", share: Any) -> "Origins":
        """Follows rows that are now `share` of these, and for the rest the other's."""
        own = self._replace(shares=self.shares * _column(share))
        added = other._replace(shares=other.shares * (1 - _column(share)))
        return Origins(*(tf.concat(pair, 1) for pair in zip(own, added, strict=True)))


class Clips(NamedTuple):
    """`values` is [batch, time, ...], audio or features, and `lengths` is int64 [batch]."""

    values: tf.Tensor
    lengths: tf.Tensor
    origins: Origins

    @property
    def width(self) -> tf.Tensor:
        return tf.shape(self.values)[1]

    def padded_to(self, width: Any) -> "Clips":
        missing = [[0, 0], [0, tf.maximum(width - self.width, 0)]]
        others = [[0, 0]] * (self.values.shape.rank - 2)
        return self._replace(values=tf.pad(self.values, missing + others))

    def cut_to(self, width: int) -> "Clips":
        lengths = tf.minimum(self.lengths, width)
        return Clips(self.values[:, :width], lengths, self.origins.moved(lengths))

    def silenced_beyond_lengths(self) -> "Clips":
        inside = self._spread(tf.sequence_mask(self.lengths, self.width))
        kept = tf.where(inside, self.values, tf.zeros([], self.values.dtype))
        return self._replace(values=tf.ensure_shape(kept, self.values.shape))

    def where(self, chosen: tf.Tensor, other: "Clips") -> "Clips":
        """Returns these rows where `chosen`, and the other's elsewhere."""
        own, rest = self, other
        if self.values.shape[1] is None or self.values.shape[1] != other.values.shape[1]:
            own, rest = self.padded_to(other.width), other.padded_to(self.width)
        origins = other.origins
        if origins.rows.shape[1] < self.origins.rows.shape[1]:
            origins = origins.mixed(origins, 1.0)
        return Clips(
            tf.where(self._spread(chosen), own.values, rest.values),
            tf.where(chosen, self.lengths, other.lengths),
            Origins(
                *(tf.where(chosen[:, None], *p) for p in zip(self.origins, origins, strict=True))
            ),
        )

    def _spread(self, leading: tf.Tensor) -> tf.Tensor:
        return with_rank(leading, self.values.shape.rank)


def with_rank(tensor: tf.Tensor, rank: int) -> tf.Tensor:
    """Adds axes at the end, so that a value for each row broadcasts over the row."""
    for _ in range(rank - tensor.shape.rank):
        tensor = tensor[..., None]
    return tensor


def _column(values: Any) -> tf.Tensor:
    tensor = tf.convert_to_tensor(values, dtype_hint=tf.float64)
    return tf.reshape(tf.cast(tensor, tf.float64), [-1, 1])
