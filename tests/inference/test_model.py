"""`load_model` and `tfx-audio predict`, on models that releases pushed. None of this needs TFX."""

import json

import numpy as np
import pytest

import tfx_audio
from tests.helpers import MODEL_1, MODEL_2, call, command, put, save, tone
from tfx_audio.inference import Classification, batching
from tfx_audio.inference.loaded import LoadedModel


@pytest.fixture(scope="module", params=[MODEL_1, MODEL_2], ids=lambda path: path.name)
def model(request):
    return tfx_audio.load_model(request.param)


def test_a_file_and_its_samples_in_any_form_get_one_result(model, tmp_path):
    samples = tone(15_000, 3100, 44_100)
    expected = model.predict(path := save(tmp_path / "a.flac", samples, 44_100))
    assert isinstance(expected, Classification)
    assert (expected.label, expected.path) == ("high", str(path))
    assert (list(expected.scores), model.labels) == (["high", "low"], ["high", "low"])
    floats = samples / 32768
    for form in (samples, floats, floats.tolist(), np.stack([floats] * 2), np.c_[floats, floats]):
        for found in (model.predict(form, 44_100), model.predict((np.asarray(form), 44_100))):
            assert found.scores == pytest.approx(expected.scores, abs=1e-5)


def test_batches_keep_the_order_and_change_no_result(model):
    lengths = np.random.default_rng(0).integers(1, 30_000, 40)
    clips = [tone(n, 300 + 2700 * (n % 2), seed=n) for n in [*lengths, 200_000]]
    alone = [model.predict(clip, 16_000).scores for clip in clips]
    for memory in ("8MiB", "1GiB"):
        together = model.predict(iter(clips), 16_000, memory=memory)
        assert [found.scores for found in together] == [pytest.approx(s, abs=1e-4) for s in alone]


def test_a_batch_and_the_clips_that_wait_are_bounded_in_bytes(model, monkeypatch):
    def noted(self, clips, of_clips=LoadedModel.of_clips):
        sizes.append(len(clips) * max(map(len, clips)))
        return of_clips(self, clips)

    sizes, taken = [], []
    monkeypatch.setattr(LoadedModel, "of_clips", noted)
    endless = (taken.append(n) or tone(8000) for n in range(10**9))
    next(model.predict_each(endless, 16_000, memory="8MiB"))
    assert 8000 < max(sizes) <= (8 << 20) // batching._BYTES_FOR_A_SAMPLE
    assert 4 * 8000 * len(taken) < 4 << 20


def test_folders_globs_and_datasets(model, sounds, ingest):
    in_folder = model.predict(sounds)
    assert [found.path for found in in_folder] == sorted(map(str, sounds.glob("*/*")))
    assert {found.label for found in model.predict(f"{sounds}/high/s1_*.wav")} == {"high"}
    dataset = ingest(sounds, splits={"a": 1, "b": 1}).path
    scores = {found.id: found.score for found in model.predict(dataset)}
    expected = {found.path.removeprefix(f"{sounds}/"): found.score for found in in_folder}
    assert scores == pytest.approx(expected, abs=1e-4)
    records = tfx_audio.Records(dataset, split="a")
    assert model.predict(records[3]).id == model.predict(records)[3].id == records[3]["id"]


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (tone(), None, "samples with no rate"),
        (np.zeros(0, np.float32), 16_000, "audio: "),
        ([tone(), np.full(99, np.nan)], 16_000, r"audio\[1\]: "),
        (tone().astype(float), 16_000, "-1 to 1"),
        ("gone.wav", None, "gone.wav: there is no such file"),
        (b"RIFF", None, "is a bytes. Give a path"),
    ],
)
def test_what_is_not_audio_is_named(model, audio, rate, message):
    with pytest.raises(tfx_audio.Error, match=message):
        model.predict(audio, rate)


def test_the_command_goes_on_past_a_bad_file(tmp_path):
    save(tmp_path / "in/b/low.wav", tone(4000, 300))
    save(tmp_path / "in/c.flac", tone(4000, 3000))
    put(tmp_path / "in/a.wav", "text")
    put(tmp_path / "in/notes.txt", "text")
    done = command("predict", MODEL_2, "in", "none/*.wav", "--top", 2, status=1, cwd=tmp_path)
    assert [line.split("\t")[:2] for line in done.stdout.splitlines()] == [
        ["in/b/low.wav", "low"],
        ["in/b/low.wav", "high"],
        ["in/c.flac", "high"],
        ["in/c.flac", "low"],
    ]
    assert "in/a.wav: " in done.stderr
    assert "none/*.wav: there is no recording there" in done.stderr


def test_top_in_json_and_flags_for_another_task(tmp_path):
    path = save(tmp_path / "a.wav", tone(4000, 300))
    found = json.loads(command("predict", MODEL_1, path, "--top", 1, "--json").stdout)
    assert found["top"] == [{"label": "low", "score": pytest.approx(found["score"], abs=1e-4)}]
    with pytest.raises(tfx_audio.OptionError, match=r"--raven writes events, but .* to classify"):
        call("predict", MODEL_1, path, "--raven", tmp_path)


def test_evaluate_names_the_weakest_labels_only_if_they_differ(sounds, tmp_path):
    (line,) = call("evaluate", MODEL_2, sounds).splitlines()
    assert line.startswith("Accuracy 100.0% on 49 records (95% interval 92.7% to 100.0%")
    for name in ("low", "high"):
        save(tmp_path / f"in/{name}/a.wav", tone(4000 + len(name), 300))
    said = call("evaluate", MODEL_2, tmp_path / "in", "--html", tmp_path / "a.html")
    assert "weakest by label: high 0.0%, low 100.0%" in said
    assert "Predicted:</span> low (score " in (tmp_path / "a.html").read_text()
