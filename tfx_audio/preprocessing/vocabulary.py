"""Numbers labels in sorted order, as `Records.classes` and `from_records` do.

TF Transform's own vocabulary is in order of frequency, which changes as a corpus grows.
"""

import os
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

from tfx_audio.preprocessing.clips import column

LABELS = "labels"
_PLACEHOLDER = b"(no labels)"


def label_ids(labels: Any) -> tf.Tensor:
    """Returns int64 [batch] positions in the sorted vocabulary "labels"; -1 if not in training."""
    labels = column(labels)
    if labels.dtype != tf.string:
        labels = tf.strings.as_string(labels)
    path = _analyze(labels, _Write(), tf.string, _PLACEHOLDER)
    tft.annotate_asset(LABELS, LABELS)
    # For tft.experimental.get_vocabulary_size_by_name. There is no public way to tell it.
    tft.annotators.annotate_vocab_size(LABELS, _analyze(labels, _Count(), tf.int64))
    return tft.apply_vocabulary(labels, path)


def _analyze(labels: tf.Tensor, last: Any, dtype: tf.DType, asset: bytes | None = None) -> Any:
    """Returns what the step `last` makes of the distinct labels."""
    coder = tft.experimental.SimpleJsonPTransformAnalyzerCacheCoder()
    analyzer = tft.experimental.CacheablePTransformAnalyzer(_InHex(), _Distinct(), last, coder)
    return tft.experimental.ptransform_analyzer(
        [labels], analyzer, [dtype], [[]], asset and [asset]
    )[0]


class _InHex(beam.PTransform):
    """The analyzer's cache is JSON, and a label is bytes. Hex keeps their order."""

    def expand(self, batches: Any) -> Any:
        return batches | beam.FlatMap(_in_hex)


def _in_hex(batch: Any) -> set[str]:
    # The vocabulary's file has a line for each label.
    return {label.hex() for label in batch[0] if label.splitlines() == [label]}


class _Count(beam.PTransform):
    def expand(self, labels: Any) -> Any:
        return labels | beam.combiners.Count.Globally() | beam.Map(np.int64)


class _Distinct(beam.PTransform):
    def expand(self, labels: Any) -> Any:
        return labels | beam.Map(str) | beam.Distinct()


class _Write(tft_beam.experimental.PTransformAnalyzer):
    def expand(self, labels: Any) -> Any:
        return labels | beam.combiners.ToList() | beam.Map(_write, self.base_temp_dir)


def _write(labels: list[str], folder: str) -> str:
    # TensorFlow refuses a file with no lines.
    lines = list(map(bytes.fromhex, sorted(labels))) or [_PLACEHOLDER]
    path = os.path.join(folder, LABELS)
    tf.io.write_file(path, b"\n".join([*lines, b""]))
    return path
