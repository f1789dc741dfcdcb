from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2
from tfx import v1 as tfx

import tfx_audio
from tests.helpers import save, tone
from tfx_audio.components import AudioExampleGen, AudioSchemaGen, AudioStatisticsGen
from tfx_audio.components.plumbing import reading
from tfx_audio.components.plumbing.statistics import BulkyFeatureFilter, read_statistics
from tfx_audio.ingestion.beam_flags import LOCAL_RUNNER
from tfx_audio.records.shard_file import ShardFile
from tfx_audio.records.split_reader import shards_in
from tfx_audio.storage.files import Storage


def described(channel, split="train"):
    (dataset,) = read_statistics(f"{channel.get()[0].uri}/Split-{split}").datasets
    return {feature.path.step[0]: feature for feature in dataset.features}


def anomalies(context, statistics, schema, split):
    (artifact,) = context.run(tfx.components.ExampleValidator(statistics, schema))[
        "anomalies"
    ].get()
    content = Path(artifact.uri, f"Split-{split}/SchemaDiff.pb").read_bytes()
    return set(anomalies_pb2.Anomalies.FromString(content).anomaly_info)


def test_audio_is_declared_but_its_samples_stay_out(context, statistics, schema):
    assert described(statistics)["audio"].bytes_stats.max_num_bytes > 10_000
    declared = tfdv.load_schema_text(f"{schema.get()[0].uri}/schema.pbtxt")
    audio = tfdv.get_feature(declared, "audio")
    assert (audio.type, audio.shape.dim[0].size) == (schema_pb2.BYTES, 1)
    assert {domain.name for domain in declared.string_domain} == {"label", "speaker", "codec"}
    assert not anomalies(context, statistics, schema, "eval")


def test_the_stock_component_reads_our_shards_and_agrees(context, examples, statistics):
    component = tfx.components.StatisticsGen(examples, exclude_splits=["eval"])
    stock = context.run(
        component, beam_pipeline_args=[f"--runner={LOCAL_RUNNER}", "--sdk_container_image=none"]
    )
    ours, theirs = described(statistics), described(stock["statistics"])
    assert ours.keys() == theirs.keys() - {"audio__encoding"}
    assert ours["rms"].num_stats.mean == pytest.approx(theirs["rms"].num_stats.mean)
    assert ours["label"].string_stats.top_values == theirs["label"].string_stats.top_values


def test_a_slim_batch_does_not_keep_the_audio_alive(tmp_path):
    tfx_audio.write([{"audio": tone(500_000), "label": "a"}] * 4, tmp_path)
    (shard,) = shards_in(Storage.of(), str(tmp_path / "Split-train"))
    (whole,) = reading.read_batches(shard, None, reading.Budget(1 << 30))
    slim = BulkyFeatureFilter.for_shards([shard])(whole)
    assert slim.column("audio").to_pylist() == [[1_000_000]] * 4

    def addresses(batch: pa.RecordBatch):
        return {b.address for column in batch.columns for b in column.buffers() if b}

    assert not addresses(slim) & addresses(whole)


def test_another_writers_bytes_are_described_by_their_lengths(tmp_path):
    rows = [[b"\xff" * 300, b""], [], None, [b"\xfe" * 70_000]]
    with tf.io.TFRecordWriter(str(tmp_path / "shard")) as writer:
        for values in rows:
            example = tf.train.Example()
            example.features.feature["note"].bytes_list.value.append(b"\n\x04blob")
            if values is not None:
                example.features.feature["blob"].bytes_list.value.extend(values)
            writer.write(example.SerializeToString())
    shard, budget = ShardFile(Storage.of(), str(tmp_path / "shard")), reading.Budget(1 << 30)
    bulky_filter = BulkyFeatureFilter.for_shards([shard])
    (slim,) = bulky_filter.read(shard, schema=None, budget=budget)
    (whole,) = reading.read_batches(shard, None, budget)
    assert slim.to_pydict() == bulky_filter(whole).to_pydict()
    assert slim.column("blob").to_pylist() == [[300, 0], [], None, [70_000]]


def test_a_new_label_among_digits_is_flagged(context, tmp_path):
    for split, labels in (("train", "12"), ("eval", "13")):
        rows = ({"audio": tone(seed=len(split)), "label": n} for n in labels)
        tfx_audio.write(rows, tmp_path, split=split)
    examples = context.run(AudioExampleGen(tmp_path))["examples"]
    found = context.run(AudioStatisticsGen(examples, workers=1))["statistics"]
    schema = context.run(AudioSchemaGen(found, exclude_splits=["eval"]))["schema"]
    assert [anomalies(context, found, schema, split) for split in ("train", "eval")] == [
        set(),
        {"label"},
    ]


def test_validation_flags_a_span_that_sounds_different(context, statistics, tmp_path):
    schema = context.run(AudioSchemaGen(statistics))["schema"]
    assert not anomalies(context, statistics, schema, "eval")
    save(tmp_path / "low/s0_narrow.wav", tone(2000), 8000)
    save(tmp_path / "low/s0_long.wav", tone(50_000))
    save(tmp_path / "low/s0_silent.wav", np.zeros(4000))
    save(tmp_path / "low/s0_loud.wav", np.sign(tone(4000)).astype(float))
    examples = context.run(AudioExampleGen(tmp_path, name_pattern="{speaker}_{}", eval_fraction=0))
    later = context.run(AudioStatisticsGen(examples["examples"], workers=2))["statistics"]
    flagged = {"source_sample_rate", "num_samples", "silent_fraction", "clipped_fraction"}
    assert anomalies(context, later, schema, "train") == flagged
