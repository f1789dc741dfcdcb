"""ExampleGen to materialised log-mel, with our components and with the stock ones."""

import glob
import os
import time
import zlib
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
import soundfile
import tensorflow as tf
import tensorflow_data_validation as tfdv
import tensorflow_transform as tft
from tfx import v1 as tfx
from tfx.components.example_gen import base_example_gen_executor, component
from tfx.dsl.components.base import executor_spec

from tfx_audio import components, features
from tfx_audio.components.plumbing import private_api

STOCK_SCHEMA = " ".join(
    f'feature {{ name: "{name}" type: BYTES presence {{ min_fraction: 1 }} '
    "shape { dim { size: 1 } } }"
    for name in ("audio", "label")
)
STOCK_BEAM_ARGS = [
    # Beam's runner with every stage shared, and without the timer that makes it drop records.
    "--runner=tfx_audio.components.plumbing.private_api.LocalRunner",
    "--direct_num_workers=2",
    # With processes it takes half as long again.
    "--direct_running_mode=multi_threading",
    # This spares stock TFX the seconds that it spends on packing itself.
    "--sdk_container_image=none",
]


def _example(path: str, as_bytes: bool) -> tf.train.Example:
    example = tf.train.Example()
    feature = example.features.feature
    feature["label"].bytes_list.value.append(Path(path).parent.name.encode())
    if as_bytes:
        feature["audio"].bytes_list.value.append(soundfile.read(path, dtype="int16")[0].tobytes())
    else:
        feature["audio"].float_list.value.extend(soundfile.read(path, dtype="float32")[0].tolist())
    return example


class BytesExecutor(base_example_gen_executor.BaseExampleGenExecutor):
    as_bytes = True

    def GetInputSourceToExamplePTransform(self) -> Any:  # noqa: N802
        as_bytes = self.as_bytes

        @beam.ptransform_fn
        def read(pipeline: Any, properties: dict[str, Any], pattern: str) -> Any:
            paths = glob.glob(os.path.join(properties["input_base"], "*/*"))
            return pipeline | beam.Create(paths) | beam.Map(_example, as_bytes)

        return read


class FloatsExecutor(BytesExecutor):
    as_bytes = False


def stock_preprocessing(inputs: dict[str, Any]) -> dict[str, Any]:
    audio = inputs["audio"]
    if audio.dtype == tf.string:
        audio = tf.io.decode_raw(audio[:, 0], tf.int16)
    bands = tf.reshape(features.log_mel(tf.reshape(audio, [-1, 160_000])), [-1, 64])
    return {
        "features": tf.reshape(tft.scale_to_z_score(bands, elementwise=True), [-1, 998, 64]),
        "label": tft.compute_and_apply_vocabulary(inputs["label"]),
    }


def _ours(corpus: str, matched: bool) -> list[Any]:
    compression = "gzip" if matched else None
    example_gen = components.AudioExampleGen(corpus, compression=compression)
    examples = example_gen.outputs["examples"]
    statistics = components.AudioStatisticsGen(examples)
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    transform = components.AudioTransform(
        examples,
        schema.outputs["schema"],
        preprocessing_fn="tfx_audio.preprocessing.preprocessing_fn",
        compression=compression,
        disable_statistics=matched,
    )
    return [example_gen, statistics, schema, transform]


def _stock(corpus: str, executor: type, matched: bool, out: str) -> list[Any]:
    spec = executor_spec.BeamExecutorSpec(executor)
    example_gen = component.FileBasedExampleGen(corpus, custom_executor_spec=spec)
    examples = example_gen.outputs["examples"]
    options = tfdv.StatsOptions(feature_allowlist=["label"]) if matched else None
    statistics = tfx.components.StatisticsGen(examples, stats_options=options)
    if matched:
        # Beam has no option for its level of compression, and ours is 1.
        zlib.Z_DEFAULT_COMPRESSION = 1
        os.makedirs(out)
        Path(out, "schema.pbtxt").write_text(STOCK_SCHEMA)
        schema = tfx.components.ImportSchemaGen(f"{out}/schema.pbtxt")
    else:
        schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    transform = tfx.components.Transform(
        examples,
        schema.outputs["schema"],
        preprocessing_fn=f"{__name__}.stock_preprocessing",
        disable_statistics=matched,
    )
    return [example_gen, statistics, schema, transform]


def run(kind: str, corpus: str, out: str, settings: str = "default") -> dict[str, Any]:
    """With "matched" settings both sides write gzip, and neither describes the audio's values."""
    if kind == "ours":
        parts, beam_args = _ours(corpus, settings == "matched"), []
    else:
        executor = BytesExecutor if kind == "bytes" else FloatsExecutor
        parts, beam_args = _stock(corpus, executor, settings == "matched", out), STOCK_BEAM_ARGS
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{out}/metadata")
    pipeline = tfx.dsl.Pipeline("bench", out, store, parts, beam_pipeline_args=beam_args)
    steps = []
    for _, step in private_api.single_steps(pipeline, private_api.new_run_id()):
        start = time.perf_counter()
        tfx.orchestration.LocalDagRunner().run_with_ir(step)
        steps.append(time.perf_counter() - start)
    return {"seconds": sum(steps), "steps": steps} | _stored_features(out)


def _stored_features(out: str) -> dict[str, Any]:
    """Counts the frames, and gives each band's mean magnitude."""
    shards = glob.glob(f"{out}/*/transformed_examples/*/Split-*/*")
    frames, total = 0, np.zeros(64)
    for record in tf.data.TFRecordDataset(shards, "GZIP" if shards[0].endswith(".gz") else ""):
        held = tf.train.Example.FromString(record.numpy()).features.feature
        name = next(name for name in held if held[name].float_list.value)
        spec = {name: tf.io.FixedLenFeature([998, 64], tf.float32)}
        bands = tf.io.parse_single_example(record, spec)[name].numpy()
        frames, total = frames + len(bands), total + np.abs(bands).sum(0)
    return {"check": frames, "means": (total / frames).tolist()}
