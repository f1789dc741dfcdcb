"""Numbers labels in sorted order, as `Records.classes` and `from_records` do.

TF Transform's own vocabulary is in order of frequency, which changes as a corpus grows.
"""

import os
from typing import Any

import apache_beam as beam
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
    coder = tft.experimental.SimpleJsonPTransformAnalyzerCacheCoder()
    analyzer = tft.experimental.CacheablePTransformAnalyzer(_InHex(), _Distinct(), _Write(), coder)
    (path,) = tft.experimental.ptransform_analyzer(
        [labels], analyzer, [tf.string], [[]], [_PLACEHOLDER]
    )
    tft.annotate_asset(LABELS, LABELS)
    return tft.apply_vocabulary(labels, path)


class _InHex(beam.PTransform):
    """The analyzer's cache is JSON, and a label is bytes. Hex keeps their order."""

    def expand(self, batches: Any) -> Any:
        return batches | beam.FlatMap(lambda batch: {label.hex() for label in batch[0]})


class _Distinct(beam.PTransform):
    def expand(self, labels: Any) -> Any:
        return labels | beam.Map(str) | beam.Distinct()


class _Write(tft_beam.experimental.PTransformAnalyzer):
    def expand(self, labels: Any) -> Any:
        return labels | beam.combiners.ToList() | beam.Map(_write, self.base_temp_dir)


def _write(labels: list[str], folder: str) -> str:
    # The file has a line for each label, and TensorFlow refuses one with none.
    lines = [b for b in map(bytes.fromhex, sorted(labels)) if b.splitlines() == [b]]
    path = os.path.join(folder, LABELS)
    tf.io.write_file(path, b"\n".join([*(lines or [_PLACEHOLDER]), b""]))
    return path
