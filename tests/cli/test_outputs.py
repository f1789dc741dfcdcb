"""A file appears whole or not at all, never over an input, and over another only if told."""

import os
import shutil

import pytest

import tfx_audio
from tests.helpers import MODEL_2, call, clips, contents, put
from tfx_audio.inference.predictions import Event
from tfx_audio.inference.sources import Origin
from tfx_audio.inference.tracks import TrackWriter
from tfx_audio.storage.outputs import Outputs
from tfx_audio.tasks import Classify


@pytest.fixture
def corpus(tmp_path):
    put(tmp_path / "in/labels.csv", "file,label\na.wav,low\nb.wav,high\n")
    return clips(tmp_path / "in", "a.wav", "b.wav")


@pytest.mark.parametrize("flag", ["--csv", "--html"])
def test_an_input_is_never_replaced(corpus, ingest, tmp_path, flag):
    model, dataset = shutil.copytree(MODEL_2, tmp_path / "model"), ingest(corpus).path
    (tmp_path / "link").symlink_to(corpus / "labels.csv")
    os.link(corpus / "labels.csv", tmp_path / "hard")
    before = contents(tmp_path), contents(dataset)
    for *arguments, target in (
        ("evaluate", model, corpus, corpus / "labels.csv"),
        ("evaluate", model, corpus, tmp_path / "link"),
        ("evaluate", model, corpus / "labels.csv", tmp_path / "hard"),
        ("evaluate", model, corpus / "labels.csv", corpus / "a.wav"),
        ("evaluate", model, corpus, model / "saved_model.pb"),
        ("inspect", dataset, dataset / "dataset.json"),
    ):
        with pytest.raises(tfx_audio.OptionError, match="never replaced"):
            call(*arguments, flag, target, "--overwrite")
    assert (contents(tmp_path), contents(dataset)) == before


@pytest.mark.parametrize("flag", ["--csv", "--html"])
def test_another_file_is_replaced_only_with_overwrite(corpus, ingest, tmp_path, flag):
    dataset = ingest(corpus).path
    for arguments in (("evaluate", MODEL_2, dataset), ("inspect", dataset)):
        out = put(tmp_path / "out", "mine")
        with pytest.raises(tfx_audio.Error, match=r"exists.*--overwrite"):
            call(*arguments, flag, out)
        assert out.read_text() == "mine"
        call(*arguments, flag, out, "--overwrite")
        assert "high" in out.read_text()
    with pytest.raises(tfx_audio.OptionError, match="two outputs"):
        call("inspect", dataset, "--csv", tmp_path / "a", "--html", tmp_path / "a")


def test_an_interrupted_command_leaves_the_older_result(corpus, ingest, tmp_path, monkeypatch):
    def interrupt(self, truth, result, count=Classify.count, calls=[]):  # noqa: B006
        calls.append(1)
        if calls[1:]:
            raise KeyboardInterrupt
        return count(self, truth, result)

    dataset, out = ingest(corpus).path, put(tmp_path / "out/scores.csv", "older")
    monkeypatch.setattr(Classify, "count", interrupt)
    with pytest.raises(Exception, match=r"^$"):
        call("evaluate", MODEL_2, dataset, "--csv", out, "--overwrite")
    assert contents(out.parent) == {"scores.csv": b"older"}


def test_of_two_that_write_one_file_one_is_refused(tmp_path):
    path, outputs = str(tmp_path / "model.onnx"), Outputs([], overwrite=False)
    with outputs.held(path), pytest.raises(tfx_audio.Error, match="Another command is writing"):
        call("export", MODEL_2, path, "--format", "onnx", "--overwrite")
    with pytest.raises(tfx_audio.Error, match="exists"), outputs.create(path) as slower:
        slower.write(b"second")
        with outputs.create(path) as faster:
            faster.write(b"first")
    assert contents(tmp_path) == {"model.onnx": b"first"}


def test_an_export_that_was_killed_between_its_files_is_finished_by_its_rerun(tmp_path):
    arguments = "export", MODEL_2, tmp_path / "a.onnx", "--format", "onnx"
    call(*arguments)
    (tmp_path / "a.onnx").unlink()
    call(*arguments)
    assert sorted(os.listdir(tmp_path)) == ["a.onnx", "a.onnx.json"]


LABELS = [
    "-5 dB",
    "=1+1",
    "'-x",
    "'tis",
    "a\xa0b",
    "می\u200cخواهم",
    '"quoted"',
    '"a" b',
    ",",
    "007",
    "a\\b",
]


@pytest.mark.parametrize("form", ["audacity", "raven"])
def test_tracks_keep_their_labels_and_a_rerun_goes_on(tmp_path, ingest, form):
    def write(*names, labels=LABELS):
        writer = TrackWriter(form, str(tmp_path), 16_000, Outputs([], overwrite=False))
        for name in names:
            writer.write(
                Origin(name=name),
                [Event(x, n / 20, n / 20 + 0.04, 1) for n, x in enumerate(labels)],
            )

    clips(tmp_path, "a.wav", "b.wav", seconds=1)
    write("a.wav")
    write("a.wav", "b.wav")
    assert ingest(tmp_path, annotations="events").column("event_labels") == {
        "a.wav": LABELS,
        "b.wav": LABELS,
    }
    assert form != "raven" or "\t'=1+1\t" in next(tmp_path.glob("a.*.txt")).read_text()
    with pytest.raises(tfx_audio.Error, match="may hold your own work"):
        write("a.wav", labels=["other"])
    with pytest.raises(tfx_audio.Error, match="a track cannot hold"):
        write("c.wav", labels=["two\nlines"])
