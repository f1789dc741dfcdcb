"""`tfx-audio run` from start to finish, then what it pushed."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tfx_audio
from tests.captures import A, B, g711, pcap, stream
from tests.helpers import command, put, save, tone
from tfx_audio.cli import run as cli
from tfx_audio.ingestion.options import IngestOptions

OPTIONS = IngestOptions(name_pattern="{speaker}_{}", splits={"train": 2, "eval": 1}, workers=1)
FLAGS = [
    "--name-pattern",
    "{speaker}_{}",
    "--splits",
    "train=2,eval=1",
    "--workers",
    "1",
    "--epochs",
    "20",
]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("run") / "Área de Trabalho"


@pytest.fixture(scope="module")
def done(sounds, out):
    return command("run", sounds, out, *FLAGS, "--json")


@pytest.fixture(scope="module")
def result(done):
    return json.loads(done.stdout)


def test_it_evaluates_pushes_and_reports_without_noise(done, result):
    evaluation = result["evaluation"]
    assert (evaluation["blessed"], evaluation["records"]) == (
        True,
        result["splits"]["eval"]["records"],
    )
    assert evaluation["accuracy"] > 0.9
    card = json.loads(Path(result["model"], "assets.extra/tfx_audio.json").read_text())
    assert card["labels"] == tfx_audio.Records(result["path"]).classes() == ["high", "low"]
    assert {name: list(found) for name, found in evaluation["slices"].items()} == {
        "label": ["high", "low"],
        "speaker": ["s0", "s1", "s2"],
    }
    right = sum(count for true, predicted, count in evaluation["confusion"] if true == predicted)
    assert right / evaluation["records"] == pytest.approx(evaluation["accuracy"])
    assert all(step["peak_mib"] > 100 for step in result["steps"])
    assert "Confusion" in Path(result["report"]).read_text()
    assert "The task is classify, since the records have label." in done.stderr
    assert not any(
        word in done.stderr.lower() for word in ("warning", "tensorflow", "absl", "cuda")
    )


def test_training_features_are_normalised_over_real_frames(result, out):
    (graph,) = out.glob("pipeline/Transform/transform_graph/*")
    transform = tft.TFTransformOutput(str(graph))
    shards = list(map(str, Path(result["path"], "Split-train").iterdir()))
    records = next(iter(tf.data.TFRecordDataset(shards).batch(99)))
    layer = transform.transform_features_layer()
    batch = layer(tf.io.parse_example(records, transform.raw_feature_spec()))
    np.testing.assert_allclose(np.mean(batch["features"].flat_values, 0), 0, atol=1e-3)
    np.testing.assert_allclose(np.std(batch["features"].flat_values, 0), 1, atol=1e-3)


def test_a_new_process_serves_a_waveform_as_training_saw_its_record(result, sounds):
    program = """if True:
        import glob, sys, numpy as np, soundfile, tensorflow as tf
        model, dataset, corpus = sys.argv[1:]
        serve = tf.saved_model.load(model).signatures
        records = next(iter(tf.data.TFRecordDataset(glob.glob(dataset + "/Split-*/*")).batch(99)))
        stored = serve["examples"](examples=records)["probabilities"]
        names = tf.io.parse_example(records, {"source": tf.io.FixedLenFeature([], tf.string)})
        paths = [f"{corpus}/{name.decode()}" for name in names["source"].numpy()]
        waves = [soundfile.read(path, dtype="float32")[0] for path in paths]
        alone = [serve["serving_default"](waveform=w[None])["probabilities"][0] for w in waves]
        ragged = tf.RaggedTensor.from_row_lengths(np.concatenate(waves), [len(w) for w in waves])
        padded = serve["padded"](waveform=ragged.to_tensor(), num_samples=ragged.row_lengths())
        np.testing.assert_array_equal(padded["probabilities"], stored)
        np.testing.assert_allclose(np.log(alone), np.log(stored), atol=1e-3)
        print(len(waves), sorted({"tfx", "tfx_audio", "tensorflow_transform"} & set(sys.modules)))
    """
    arguments = [sys.executable, "-c", program, result["model"], result["path"], sounds]
    assert subprocess.check_output(arguments) == b"49 []\n"


def test_predict_gives_a_line_for_each_recording(result, out, tmp_path):
    low = save(tmp_path / "low\x1b[2J.flac", tone(6000, 380))
    high = save(tmp_path / "high.wav", tone(20_000, 3100, 48_000), 48_000)
    data, _ = g711(tone(4000, 380, 8000))
    call = put(
        tmp_path / "call.pcap", pcap(stream(data) + stream(data[::-1], route=(B, A), ssrc=8))
    )
    done = command("predict", out, low, tmp_path / "gone.wav", high, call, status=1)
    lines = [line.split("\t") for line in done.stdout.splitlines()]
    assert [line[:2] for line in lines[:2]] == [
        [f"{tmp_path}/low\\x1b[2J.flac", "low"],
        [str(high), "high"],
    ]
    assert [line[0] for line in lines[2:]] == [f"{call}#0x00000007", f"{call}#0x00000008"]
    assert all(0.5 <= float(line[2]) <= 1 for line in lines)
    assert "gone.wav: there is no such file" in done.stderr


def test_a_rerun_reuses_every_step_and_pushes_again_only_if_need_be(result, sounds, out, capsys):
    def rerun(**changes):
        options = dataclasses.replace(OPTIONS, **changes)
        assert cli.run(str(sounds), str(out), options, epochs=20, as_json=True)
        return {s["name"] for s in json.loads(capsys.readouterr().out)["steps"] if not s["cached"]}

    assert rerun(workers=2, memory="99MiB") == {"Resolver"}
    shutil.rmtree(out / "model")
    assert rerun() == {"Resolver", "Pusher"}
    assert len(list((out / "model").iterdir())) == 1


def test_a_kill_in_the_pusher_shows_no_partial_model(result, sounds, out, monkeypatch):
    def copy_until_killed(source, target, *arguments, copy=tf.io.gfile.copy, **options):
        if target.endswith("saved_model.pb"):
            raise KeyboardInterrupt
        copy(source, target, *arguments, **options)

    shutil.rmtree(out / "model")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tf.io.gfile, "copy", copy_until_killed)
        cli.run(str(sounds), str(out), OPTIONS, epochs=20)
    assert not os.listdir(out / "model")
    put(out / "model/9999999999/variables/variables.index", "as the stock Pusher leaves it")
    assert cli.run(str(sounds), str(out), OPTIONS, epochs=20)
    assert [path.name for path in out.glob("model/*/*.pb")].count("saved_model.pb") == 1
    assert (len(os.listdir(out / "model")), (out / ".pushing").exists()) == (1, False)


def test_a_worse_model_is_not_blessed_and_not_pushed(result, sounds, out, tmp_path):
    # With the labels swapped in training, the last model beats this one.
    swapped = {"low": "high", "high": "low"}
    for row in tfx_audio.Records(result["path"], split="train"):
        save(tmp_path / "train" / swapped[row["label"]] / f"{row['digest']}.wav", row["audio"])
    for row in tfx_audio.Records(result["path"], split="eval"):
        save(tmp_path / "eval" / row["id"], row["audio"])
    save(tmp_path / "eval/new/a.wav")
    before = list((out / "model").iterdir())
    said = command(
        "run", tmp_path, out, "--epochs", "20", "--workers", "1", "--encoding", "flac", status=3
    ).stdout
    assert "the last blessed model has 9" in said
    assert "Not blessed, so not pushed" in said
    page = (out / "report.html").read_text()
    assert "(unseen)" in page
    assert "Split train has no clip labelled new" in page
    assert list((out / "model").iterdir()) == before


def test_a_corpus_without_labels_is_told_so(tmp_path):
    for n in range(9):
        save(tmp_path / f"in/{n}.wav")
    with pytest.raises(tfx_audio.CorpusError, match=r"has no labels\. Put clips in a folder"):
        cli.run(
            str(tmp_path / "in"),
            str(tmp_path / "out"),
            IngestOptions(splits={"train": 1, "eval": 1}),
        )
