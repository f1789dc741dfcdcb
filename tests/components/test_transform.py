import glob
import os
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_data_validation as tfdv
import tensorflow_transform as tft
from apache_beam.options.pipeline_options import PipelineOptions
from tfx import v1 as tfx

import tfx_audio
from tests.helpers import tone
from tfx_audio import preprocessing
from tfx_audio.components import AudioTransform
from tfx_audio.components.plumbing import growth, reading
from tfx_audio.components.plumbing.statistics import read_statistics
from tfx_audio.ingestion.beam_flags import LOCAL_RUNNER
from tfx_audio.records.shard_file import ShardFile
from tfx_audio.records.split_reader import shards_in
from tfx_audio.storage.files import Storage


def preprocessing_fn(inputs):
    windows = preprocessing.frame(preprocessing.decode(inputs), window=200, hop=100)
    batch = tf.shape(inputs["id"], tf.int64)[0]
    return {
        "id": inputs["id"],
        "windows": preprocessing.normalize(windows),
        "batch": tf.fill([batch], batch),
    }


def outputs_of(transform, split):
    spec = tft.TFTransformOutput(
        transform["transform_graph"].get()[0].uri
    ).transformed_feature_spec()
    shards = sorted(
        map(str, Path(transform["transformed_examples"].get()[0].uri, f"Split-{split}").iterdir())
    )
    records = tf.data.TFRecordDataset(shards, "GZIP" if shards[0].endswith(".gz") else "")
    parsed = (tf.io.parse_example([record], spec) for record in records)
    return {row["id"].numpy().item(): row for row in parsed}


def test_it_gives_what_the_stock_component_gives_in_bounded_batches(context, examples, schema):
    arguments = {
        "preprocessing_fn": f"{__name__}.preprocessing_fn",
        "splits_config": tfx.proto.SplitsConfig(analyze=["train", "eval"], transform=["eval"]),
        "disable_analyzer_cache": True,
    }
    ours = context.run(
        AudioTransform(examples, schema, memory="1MiB", workers=2, compression="gzip", **arguments)
    )
    stock = context.run(
        tfx.components.Transform(examples, schema, disable_statistics=True, **arguments),
        beam_pipeline_args=[f"--runner={LOCAL_RUNNER}", "--sdk_container_image=none"],
    )
    found, expected = outputs_of(ours, "eval"), outputs_of(stock, "eval")
    assert found.keys() == expected.keys()
    for id_, row in found.items():
        np.testing.assert_allclose(
            row["windows"].flat_values, expected[id_]["windows"].flat_values, atol=1e-4
        )
        assert row["batch"] <= 5

    before, after = (
        read_statistics(ours[f"{when}_transform_stats"].get()[0].uri).datasets[0]
        for when in ("pre", "post")
    )
    assert (before.num_examples, after.num_examples) == (49, len(found))
    assert {feature.path.step[0] for feature in after.features} == {"id", "batch"}
    assert os.path.getsize(ours["post_transform_schema"].get()[0].uri + "/schema.pbtxt")
    assert not tfdv.utils.anomalies_util.load_anomalies_binary(
        ours["post_transform_anomalies"].get()[0].uri + "/SchemaDiff.pb"
    ).anomaly_info


def one_hot(inputs):
    ids = preprocessing.label_ids(inputs["speaker"])
    size = tft.experimental.get_vocabulary_size_by_name("labels")
    return {"id": inputs["id"], "speaker": tf.one_hot(ids, tf.cast(size, tf.int32))}


def test_labels_are_numbered_as_the_helpers_number_them_with_or_without_a_cache(
    context, examples, schema
):
    records, cache = tfx_audio.Records(examples.get()[0].uri, split="eval"), None
    classes = records.classes("speaker")
    expected = {row["id"].encode(): [[row["speaker"] == c for c in classes]] for row in records}
    for _ in range(2):
        arguments = {"analyzer_cache": cache, "disable_statistics": True, "workers": 1}
        made = context.run(
            AudioTransform(examples, schema, None, f"{__name__}.one_hot", **arguments)
        )
        found = outputs_of(made, "eval")
        assert {id_: row["speaker"].numpy().tolist() for id_, row in found.items()} == expected
        cache = made["updated_analyzer_cache"]


def test_the_cache_serves_the_same_features_and_never_others(context, examples, schema):
    entries, cache = [], None
    for hop in (160, 160, 161):
        name = "tfx_audio.preprocessing.preprocessing_fn"
        options = {"materialize": False, "disable_statistics": True, "custom_config": {"hop": hop}}
        step = AudioTransform(examples, schema, None, name, analyzer_cache=cache, **options)
        cache = context.run(step, enable_cache=False)["updated_analyzer_cache"]
        entries.append(len(glob.glob(f"{cache.get()[0].uri}/*/*.gz")))
    assert entries == [3, 3, 4]


def test_growth_is_measured_in_proportion_and_for_padding(examples, schema):
    declared = tfdv.load_schema_text(f"{schema.get()[0].uri}/schema.pbtxt")
    shards = shards_in(Storage.of(), f"{examples.get()[0].uri}/Split-train")

    def budget(step):
        return growth.budget_for(
            lambda x: {"x": step(preprocessing.decode(x))}, declared, shards, 1
        )

    assert budget(lambda waves: preprocessing.frame(waves, window=400, hop=4)).growth > 150
    assert budget(lambda waves: waves.to_tensor(shape=[None, 480_000])).least > 4 * 480_000
    assert budget(lambda waves: waves).growth < 15


def test_a_batch_is_charged_as_if_padded_to_its_longest():
    records = [memoryview(bytes(size)) for size in [10] * 30 + [400, 10, 10, 2000, 10]]
    assert [len(batch) for batch in reading.Budget(2000, 1).batches(records)] == [30, 2, 1, 1, 1]


def test_joined_splits_stream_through_a_local_runner(tmp_path):
    log = tmp_path / "log"

    def note(letter):
        with open(log, "a") as file:
            file.write(letter)

    def read(shard):
        note(shard.path)
        yield pa.record_batch([[1]], ["n"])

    with reading.StreamingPipeline(
        options=PipelineOptions([f"--runner={LOCAL_RUNNER}"])
    ) as pipeline:
        reads = [
            pipeline | name >> reading.ReadShards([ShardFile(Storage.of(), name)], read)
            for name in "ab"
        ]
        _ = reads | beam.Flatten() | beam.Map(lambda _: note("!"))
    assert log.read_text() in ("a!b!", "b!a!")


def test_a_shard_cut_between_records_is_refused(tmp_path):
    tfx_audio.write([{"audio": tone()}] * 2, tmp_path)
    (shard,) = (tmp_path / "Split-train").iterdir()
    os.truncate(shard, shard.stat().st_size // 2)
    with pytest.raises(tfx_audio.DatasetError, match=shard.name):
        shards_in(Storage.of(), f"{tmp_path}/Split-train/*")


def test_a_module_for_another_rate_is_refused_in_one_sentence(context, examples, schema):
    function, config = "tfx_audio.preprocessing.preprocessing_fn", {"sample_rate": 8000}
    with pytest.raises(tfx_audio.OptionError) as raised:
        context.run(AudioTransform(examples, schema, None, function, custom_config=config))
    assert str(raised.value) == (
        "The preprocessing expects audio at 8000 Hz but the records are at 16000 Hz, so give it "
        "their sample_rate in custom_config, or ingest at its rate."
    )


def test_tf1_mode_is_refused_with_the_reason(examples, schema):
    with pytest.raises(tfx_audio.OptionError, match=r"force_tf_compat_v1=True: .*tf\.function"):
        AudioTransform(examples, schema, preprocessing_fn="a.b", force_tf_compat_v1=True)
