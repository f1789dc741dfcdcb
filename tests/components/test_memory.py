"""Guards the memory promise by counting bytes, which is steadier than measuring a process.

A component's memory can grow with the corpus in two places: in the runner, which holds whatever
passes from one stage to the next, and in the size of a batch.
"""

import collections
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
import tensorflow_transform as tft
from apache_beam.runners.portability.fn_api_runner import execution
from tfx import v1 as tfx

import tfx_audio
from tests.components.test_transform import outputs_of
from tests.helpers import ROOT, save, tone
from tfx_audio import preprocessing
from tfx_audio.components import AudioEvaluator, AudioExampleGen, AudioStatisticsGen, AudioTransform
from tfx_audio.components.plumbing import reading
from tfx_audio.ingestion.beam_flags import LOCAL_RUNNER

CLIPS, SAMPLES, MEMORY = 160, 32_000, 2 << 20
AUDIO_BYTES = CLIPS * SAMPLES * 2


def three_passes(inputs):
    bands = preprocessing.log_mel(preprocessing.decode(inputs), mels=8)
    scores = bands.with_flat_values(tft.scale_to_z_score(bands.flat_values))
    level = tft.scale_to_0_1(tf.reduce_mean(scores, axis=[1, 2]))
    return {"id": inputs["id"], "level": level, "centred": level - tft.mean(level)}


@pytest.fixture(scope="module")
def clips(context, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for split in ("train", "eval"):
        rows = (
            {
                "audio": tone(SAMPLES, 200 + 9 * n, seed=[n, len(split)]) // (1 + n % 7),
                "id": f"{split}{n}",
            }
            for n in range(CLIPS // 2)
        )
        tfx_audio.write(rows, folder, split=split, shard_bytes="2MiB")
    examples = context.run(AudioExampleGen(folder))["examples"]
    statistics = context.run(AudioStatisticsGen(examples, workers=1))["statistics"]
    return examples, context.run(tfx.components.SchemaGen(statistics))["schema"]


@pytest.fixture
def held(monkeypatch):
    """Counts the bytes that the runner keeps between stages, and those of the largest batch."""
    counts = collections.Counter()

    def count_appended(kind):
        append = kind.append

        def counted(self, data):
            counts["runner"] += len(data)
            append(self, data)

        monkeypatch.setattr(kind, "append", counted)

    def batches(self, records, original=reading.Budget.batches):
        for batch in original(self, records):
            counts["batch"] = max(counts["batch"], sum(map(len, batch)))
            yield batch

    count_appended(execution.ListBuffer)
    count_appended(execution.GroupingBuffer)
    monkeypatch.setattr(reading.Budget, "batches", batches)
    return counts


def check(held):
    assert 0 < held["runner"] < AUDIO_BYTES / 10
    assert 0 < held["batch"] < MEMORY / 2


@pytest.mark.parametrize(
    ("workers", "analyze", "no_cache"), [(1, ["train"], False), (2, ["train", "eval"], True)]
)
def test_no_batch_waits_for_another_pass_of_analysis(
    context, clips, held, workers, analyze, no_cache
):
    arguments = {
        "preprocessing_fn": f"{__name__}.three_passes",
        "splits_config": tfx.proto.SplitsConfig(analyze=analyze, transform=["eval"]),
        "disable_analyzer_cache": no_cache,
    }
    ours = context.run(AudioTransform(*clips, memory=MEMORY, workers=workers, **arguments))
    check(held)
    if workers == 1:
        stock = context.run(
            tfx.components.Transform(*clips, disable_statistics=True, **arguments),
            beam_pipeline_args=[f"--runner={LOCAL_RUNNER}", "--sdk_container_image=none"],
        )
        found, expected = outputs_of(ours, "eval"), outputs_of(stock, "eval")
        assert found.keys() == expected.keys()
        for name in ("level", "centred"):
            np.testing.assert_allclose(
                [found[id_][name] for id_ in found],
                [expected[id_][name] for id_ in found],
                atol=1e-4,
            )


def test_statistics_hold_no_audio(context, clips, held):
    context.run(AudioStatisticsGen(clips[0], memory=MEMORY, workers=2))
    check(held)


def test_a_released_model_is_evaluated_on_flac_in_bounded_batches(context, held, tmp_path):
    for n in range(CLIPS):
        label, hertz = (("low", 400), ("high", 3100))[n % 2]
        save(tmp_path / f"in/eval/{label}/{n}.wav", tone(SAMPLES, hertz, seed=n))
    shutil.copytree(ROOT / "tests/fixtures/model-1", tmp_path / "model/Format-Serving")
    examples = context.run(AudioExampleGen(tmp_path / "in", encoding="flac"))["examples"]
    importer = tfx.dsl.Importer(str(tmp_path / "model"), tfx.types.standard_artifacts.Model)
    model = context.run(importer)["result"]
    made = context.run(AudioEvaluator(examples, model, memory=MEMORY, workers=1))
    overall = next(
        r
        for r in tfma.load_metrics(made["evaluation"].get()[0].uri)
        if not r.slice_key.single_slice_keys
    )
    found = {m.key.name: m.value.double_value.value for m in overall.metric_keys_and_values}
    assert (found["example_count"], found["sparse_categorical_accuracy"]) == (CLIPS, 1)
    assert (found["accuracy"], found["margin_over_trivial"]) == (1, 0.5)
    check(held)
