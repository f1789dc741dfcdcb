"""Transform on a cluster, and bulk inference."""

import glob
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import tensorflow as tf
from tfx import v1 as tfx

from tests.components import test_bulk_inferrer
from tests.helpers import MODEL_2
from tfx_audio import components


def transform(dataset: str, out: str, *beam_args: str) -> dict[str, Any]:
    """Times the default Transform alone. The steps before it are on the cluster too."""
    example_gen = components.AudioExampleGen(dataset)
    statistics = components.AudioStatisticsGen(example_gen.outputs["examples"])
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    step = components.AudioTransform(
        example_gen.outputs["examples"],
        schema.outputs["schema"],
        preprocessing_fn="tfx_audio.preprocessing.preprocessing_fn",
    )
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{out}/metadata")
    steps = [example_gen, statistics, schema, step]
    tfx.orchestration.LocalDagRunner().run(
        tfx.dsl.Pipeline("bench", out, store, steps, beam_pipeline_args=list(beam_args))
    )
    (saved,) = Path(out).glob("SchemaGen/schema/*/schema.pbtxt")
    seconds = time.time() - saved.stat().st_mtime
    shards = sorted(glob.glob(f"{out}/*/transformed_examples/*/Split-eval/*"))
    record = tf.train.Example.FromString(next(iter(tf.data.TFRecordDataset(shards))).numpy())
    values = max((each.float_list.value for each in record.features.feature.values()), key=len)
    return {"seconds": seconds, "mean_square": float(np.square(values).mean())}


def infer(dataset: str, out: str) -> dict[str, int]:
    result = test_bulk_inferrer.infer(dataset, Path(out), model=MODEL_2)
    return {"rows": len(pq.read_table(result.uri))}
