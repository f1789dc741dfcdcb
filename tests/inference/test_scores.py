"""A score is from whole clips that the model has not heard, and says how sure it is."""

import collections
import dataclasses
import json
import shutil

import numpy as np
import pytest

import tfx_audio
from tests.helpers import MODEL_2, call, put, save, tone, voice
from tfx_audio.inference import intervals
from tfx_audio.records import pieces
from tfx_audio.records.reader import open_view
from tfx_audio.records.split_reader import shards_in
from tfx_audio.storage.files import Storage
from tfx_audio.tasks import Classify, ModelCard, Transcribe, heard

PATTERN = "{speaker}_{}"


def corpus_of(root, numbers, name="s{0}_{0}.wav", gain=1.0, seconds=0.5):
    for n in numbers:
        save(root / ("low", "high")[n % 2] / name.format(n), gain * voice(n, seconds))
    return root


def having_heard(dataset, folder, base=None):
    """Returns a stored model, with the lists that training on this dataset gives one."""
    model, storage = str(shutil.copytree(MODEL_2, folder)), Storage.of()
    names = {heard.TRAINED: "train", heard.TUNED: "eval"}
    shards = {kind: shards_in(storage, f"{dataset}/Split-{name}") for kind, name in names.items()}
    listed = heard.write(storage, model, shards, base, 1 << 20)
    dataclasses.replace(ModelCard.read(storage, model), heard=listed).write(storage, model)
    return model


def evaluate(*arguments):
    return json.loads(call("evaluate", *arguments, "--json"))


@pytest.fixture(scope="module")
def model(tmp_path_factory, ingest):
    root = tmp_path_factory.mktemp("heard")
    corpus_of(root / "in/train", range(8))
    corpus_of(root / "in/eval", range(8, 12))
    return having_heard(ingest(root / "in", name_pattern=PATTERN).path, root / "model")


def test_clips_that_it_heard_are_left_out_whatever_their_names(model, ingest, tmp_path):
    dataset = ingest(corpus_of(tmp_path / "all", range(14), "other{}.mp3", 0.5)).path
    found = evaluate(model, dataset)
    assert (found["records"], found["left_out"]) == (2, {"trained": 8, "tuned": 4})
    assert (
        call("evaluate", model, dataset)
        .splitlines()[0]
        .endswith(
            "; left out 8 clips that the model trained on and 4 clips that chose its epoch and "
            "thresholds"
        )
    )
    assert evaluate(model, dataset, "--split", "train")["records"] == 6
    said = call("evaluate", model, ingest(corpus_of(tmp_path / "old", range(12))).path)
    assert ("on 4 records" in said, "optimistic" in said.splitlines()[0]) == (True, True)
    with pytest.raises(tfx_audio.CorpusError, match="trained on all 8 clips"):
        evaluate(model, ingest(corpus_of(tmp_path / "trained", range(8))).path)
    assert "does not list all that it trained on" in call("evaluate", MODEL_2, dataset)


def test_a_model_lists_what_its_base_model_heard(model, ingest, tmp_path):
    corpus_of(tmp_path / "in/train", [0, 20, 21])
    corpus_of(tmp_path / "in/eval", [22])
    later = having_heard(ingest(tmp_path / "in").path, tmp_path / "model", model)
    found = evaluate(later, ingest(corpus_of(tmp_path / "all", range(24))).path)
    assert found["left_out"] == {"trained": 10, "tuned": 5}
    (tmp_path / "model/assets.extra/tfx_audio_trained.bin").write_bytes(b"")
    with pytest.raises(tfx_audio.Error, match=r"tfx_audio_trained\.bin is missing or damaged"):
        evaluate(later, ingest(tmp_path / "all").path)


def test_a_recording_is_known_however_it_was_cut(ingest, tmp_path):
    corpus_of(tmp_path / "in/train", [0, 1], seconds=2)
    corpus_of(tmp_path / "in/eval", [2], seconds=2)
    corpus = corpus_of(tmp_path / "all", range(5), seconds=2)
    cut, whole = {"segment_seconds": 0.5}, {}
    for n, (trained, scored, clips) in enumerate([(cut, whole, 1), (whole, cut, 4)]):
        model = having_heard(ingest(tmp_path / "in", **trained).path, tmp_path / f"model{n}")
        found = evaluate(model, ingest(corpus, **scored).path)
        assert (found["records"], found["left_out"]) == (
            2 * clips,
            {"trained": 2 * clips, "tuned": clips},
        )


def test_the_line_names_shared_speakers_and_a_label_with_no_clip_is_unscored(
    model, ingest, tmp_path
):
    for n, speaker in enumerate(["s0", "s1", "a", "b", "c", "c"]):
        save(tmp_path / f"low/{speaker}_{n}.wav", voice(100 + 2 * n))
    first, *rest = call(
        "evaluate", model, ingest(tmp_path, name_pattern="{label}/" + PATTERN).path
    ).splitlines()
    assert "by speaker); of their 5 speakers, 2 are in train too" in first
    assert rest == ["  unscored, with no clip here: high"]
    said = call(
        "evaluate", model, ingest(tmp_path / "*/c_*", name_pattern="{label}/" + PATTERN).path
    )
    assert "by recording); with only 1 speaker, the interval says nothing of other voices" in said


def test_a_label_in_another_case_stops_it(ingest, tmp_path):
    save(tmp_path / "Low/a.wav", tone(4000, 350))
    save(tmp_path / "high/a.wav", tone(4000, 3100))
    with pytest.raises(tfx_audio.CorpusError, match="'Low', and the model learnt 'low'"):
        evaluate(MODEL_2, dataset := ingest(tmp_path).path)
    assert evaluate(MODEL_2, dataset, "--case-sensitive")["accuracy"] == 0.5


def test_a_perfect_score_on_two_clips_has_a_wide_interval(ingest, tmp_path):
    for label, hertz in (("low", 350), ("high", 3100)):
        save(tmp_path / label / "a.wav", tone(4000, hertz))
    save(tmp_path / "low/silent.wav", np.zeros(800))
    said = call("evaluate", MODEL_2, ingest(tmp_path).path)
    assert said.startswith(
        "Accuracy 100.0% on 2 records (95% interval 34.2% to 100.0%, by recording)"
    )
    assert said.endswith("; skipped 1 record with no label or no sound\n")


def test_a_long_recording_is_scored_whole(ingest, tmp_path):
    dataset = ingest(corpus_of(tmp_path / "a", [0, 1], seconds=2), max_record_bytes=16_000)
    assert (len(dataset.rows), evaluate(MODEL_2, dataset.path)["records"]) == (8, 2)
    listed = [("a", 0.25, 1.75), ("b", 0.4, 0.5), ("b", 0.6, 1.0), ("a", 1.8, 1.9)]
    save(tmp_path / "b/x.wav", voice(0, 2))
    put(tmp_path / "b/x.txt", "".join(f"{start}\t{end}\t{label}\n" for label, start, end in listed))
    view = open_view(ingest(tmp_path / "b", annotations="events", max_record_bytes=16_000).path)
    (whole,) = pieces.wholes_in(view)
    assert (whole.name, [*zip(*pieces.events_of(view, whole).values(), strict=True)]) == (
        "x.wav",
        listed,
    )


def interval(task, groups):
    tallies, total = intervals.Groups(), collections.Counter()
    for name, records in enumerate(groups):
        for counts in records:
            tallies.add(task, str(name), counts)
            total.update(counts)
    return tallies.interval(task, task.figures(total)[task.metric], sum(map(len, groups)))


def said(is_right):
    return collections.Counter([("a", "ab"[not is_right])])


@pytest.mark.parametrize(("groups", "size", "spread"), [(6, 30, 0.1), (200, 1, 0), (20, 10, 0.15)])
def test_the_interval_holds_the_true_figure_about_19_times_in_20(groups, size, spread):
    rng, held, widths = np.random.default_rng(0), 0, []
    for _ in range(200):
        chances = 0.8 + rng.uniform(-spread, spread, groups)
        low, high = interval(Classify(), [[said(r < p) for r in rng.random(size)] for p in chances])
        held, widths = held + (low <= 0.8 <= high), [*widths, high - low]
    assert (held >= 184, np.median(widths) < 0.22) == (True, True)


def test_speakers_who_differ_widen_it_and_an_error_rate_may_pass_one():
    low, high = interval(Classify(), [[said(n > 0)] * 100 for n in range(5)])
    assert (low < 0.4, high > 0.95) == (True, True)
    counts = [[Transcribe().count({"text": "a"}, {"text": "b " * n})] for n in (2, 3, 4)]
    assert interval(Transcribe(), counts) == pytest.approx((0.516, 5.484), abs=0.001)
