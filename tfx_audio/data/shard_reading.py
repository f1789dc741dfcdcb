"""A shard's records as a tf.data.Dataset, for the streaming reader."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import tensorflow as tf

from tfx_audio.common.checks import KIB
from tfx_audio.data.passes import generated, plain

_BUFFER_BYTES = 256 * KIB


def through_python(
    read: Callable[[int], Iterable[bytes | memoryview]], shard: tf.Tensor
) -> tf.data.Dataset:
    """Returns the records of `read(shard)`. They come in runs, as a call to Python is slow."""

    def runs(number: int) -> Iterator[list[np.ndarray]]:
        run, size = [], 0
        for record in read(number):
            run.append(bytes(record))
            if (size := size + len(record)) >= _BUFFER_BYTES:
                yield [np.array(run, object)]
                run, size = [], 0
        yield [np.array(run, object)]

    found = generated(runs, [tf.TensorSpec([None], tf.string)], shard)
    return found.map(plain(lambda run: run)).unbatch()


def with_ops(path: tf.Tensor, count: tf.Tensor) -> tf.data.Dataset:
    """Reads a shard of `count` records with TensorFlow ops alone. Any damage names the file."""
    compression = tf.where(tf.strings.regex_full_match(path, r"(?s).*\.gz"), "GZIP", "")
    records = tf.data.TFRecordDataset(path, compression, buffer_size=_BUFFER_BYTES)

    def is_record(number: tf.Tensor, record: tf.Tensor) -> tf.Tensor:
        message = [path, "is damaged or cut short. `tfx-audio verify` says more."]
        is_filled = tf.strings.length(record) > 0
        with tf.control_dependencies([tf.Assert(is_filled == (number < count), message)]):
            return tf.identity(is_filled)

    # TensorFlow's own error names no file, and a cut between two records gives none. Either way,
    # the empty record that marks the end comes too early.
    marked = records.ignore_errors(log_warning=True).concatenate(tf.data.Dataset.from_tensors(""))
    # A file that cannot be opened would be tried for ever, so its first byte is read unguarded.
    opening = tf.data.FixedLengthRecordDataset(path, 1, buffer_size=1).take(1).skip(1)
    marked = opening.concatenate(marked)
    return marked.enumerate().filter(plain(is_record)).map(plain(lambda _, record: record))
