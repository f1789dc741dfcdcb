"""Transform with modules such as users write, whose analyzers take each other's results."""

import glob
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft
from tfx import v1 as tfx

from benchmarks.jobs.pipelines import STOCK_BEAM_ARGS
from tfx_audio import components, preprocessing


def _band_means(inputs: dict[str, Any]) -> tf.Tensor:
    """The first pass: each clip's mean of a z-scored spectrogram, as [batch, 16]."""
    bands = preprocessing.log_mel(preprocessing.decode(inputs), mels=16)
    scores = tft.scale_to_z_score(bands.flat_values, elementwise=True)
    return tf.ensure_shape(tf.reduce_mean(bands.with_flat_values(scores), axis=1), [None, 16])


def _last_pass(inputs: dict[str, Any], means: tf.Tensor) -> dict[str, tf.Tensor]:
    level = tf.reduce_mean(means, axis=1)
    quartiles = tft.quantiles(level, 4, epsilon=1e-4)
    return {
        "id": inputs["id"],
        "scaled": tft.scale_to_0_1(level),
        "over_median": level - quartiles[0, 1],
        # A principal component's sign is arbitrary.
        "component": tf.abs(tf.matmul(means, tft.pca(means, 1, tf.float32)))[:, 0],
    }


def two_passes(inputs: dict[str, Any]) -> dict[str, tf.Tensor]:
    return _last_pass(inputs, _band_means(inputs))


def three_passes(inputs: dict[str, Any]) -> dict[str, tf.Tensor]:
    return _last_pass(inputs, tft.scale_to_0_1(_band_means(inputs), elementwise=True))


def run(module: str, dataset: str, out: str, workers: str) -> dict[str, Any]:
    """Runs a pipeline up to Transform: the stock one if `workers` is "stock"."""
    is_stock = workers == "stock"
    budget = {"memory": "64MiB", "workers": 1 if is_stock else int(workers)}
    example_gen = components.AudioExampleGen(dataset)
    examples = example_gen.outputs["examples"]
    statistics = components.AudioStatisticsGen(examples, **budget)
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    arguments = examples, schema.outputs["schema"], None, f"{__name__}.{module}"
    if is_stock:
        transform = tfx.components.Transform(*arguments, disable_statistics=True)
        transform.with_beam_pipeline_args(STOCK_BEAM_ARGS)
    else:
        transform = components.AudioTransform(*arguments, **budget)
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{out}/metadata")
    steps = [example_gen, statistics, schema, transform]
    tfx.orchestration.LocalDagRunner().run(tfx.dsl.Pipeline("bench", out, store, steps))
    shards = glob.glob(f"{out}/*/transformed_examples/*/Split-eval/*")
    values = {}
    for record in tf.data.TFRecordDataset(shards, "GZIP" if is_stock else ""):
        found = tf.train.Example.FromString(record.numpy()).features.feature
        values[found["id"].bytes_list.value[0]] = [
            found[name].float_list.value[0] for name in ("scaled", "over_median", "component")
        ]
    return {"values": np.ravel([values[id_] for id_ in sorted(values)]).tolist()}
