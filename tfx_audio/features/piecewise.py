"""A loop in the graph, so that only one piece's intermediate tensors exist at a time."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def concatenated(
    piece: Callable[[tf.Tensor], tf.Tensor], count: tf.Tensor, inner: Any
) -> tf.Tensor:
    """Joins `count` pieces of [any, *inner], computing one at a time."""
    shape = tf.TensorShape([None]).concatenate(inner)
    _, pieces = tf.while_loop(
        lambda n, _: n < count,
        lambda n, done: (n + 1, done.write(n, piece(n))),
        (0, tf.TensorArray(tf.float32, count, infer_shape=False, element_shape=shape)),
        parallel_iterations=1,
    )
    return tf.ensure_shape(pieces.concat(), shape)
