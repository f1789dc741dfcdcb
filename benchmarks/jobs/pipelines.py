"""ExampleGen to materialised log-mel, with our components and with the stock ones."""

import glob
import os
import time
from pathlib import Path
from typing import Any

import apache_beam as beam
import soundfile
import tensorflow as tf
import tensorflow_transform as tft
from tfx import v1 as tfx
from tfx.components.example_gen import base_example_gen_executor, component
from tfx.dsl.components.base import executor_spec

from tfx_audio import components, features
from tfx_audio.components.plumbing import private_api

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


def run(kind: str, corpus: str, out: str) -> dict[str, Any]:
    if kind == "ours":
        example_gen = components.AudioExampleGen(corpus)
        describe, transform = components.AudioStatisticsGen, components.AudioTransform
        function, beam_args = "tfx_audio.preprocessing.preprocessing_fn", []
    else:
        executor = executor_spec.BeamExecutorSpec(
            BytesExecutor if kind == "bytes" else FloatsExecutor
        )
        example_gen = component.FileBasedExampleGen(corpus, custom_executor_spec=executor)
        describe, transform = tfx.components.StatisticsGen, tfx.components.Transform
        function, beam_args = f"{__name__}.stock_preprocessing", STOCK_BEAM_ARGS
    examples = example_gen.outputs["examples"]
    statistics = describe(examples)
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    last = transform(examples, schema.outputs["schema"], preprocessing_fn=function)
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{out}/metadata")
    pipeline = tfx.dsl.Pipeline(
        "bench", out, store, [example_gen, statistics, schema, last], beam_pipeline_args=beam_args
    )
    steps = []
    for _, step in private_api.single_steps(pipeline, private_api.new_run_id()):
        start = time.perf_counter()
        tfx.orchestration.LocalDagRunner().run_with_ir(step)
        steps.append(time.perf_counter() - start)
    shards = glob.glob(f"{out}/*/transformed_examples/*/Split-*/*")
    records = tf.data.TFRecordDataset(shards, "GZIP" if shards[0].endswith(".gz") else "")
    # Every record holds 998 x 64 floats, and a little more.
    return {
        "seconds": sum(steps),
        "steps": steps,
        "check": sum(len(r.numpy()) // (998 * 64 * 4) for r in records),
    }
