import json
import os
import pickle
import shutil
import subprocess
import sys

import grain
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfx_audio
from tests.helpers import ROOT, command, contents, save, tone
from tfx_audio import Records
from tfx_audio.records import audio_encodings, layout, table, verify, views
from tfx_audio.records.split_reader import SplitReader

FORMAT_1 = ROOT / "tests/fixtures/format-1"
BOTH = ["train", "eval"]


@pytest.fixture(scope="module")
def dataset(sounds, ingest):
    options = {"name_pattern": "{speaker}_{}", "splits": {"train": 3, "eval": 1}}
    return ingest(sounds, sample_rate=8000, shard_bytes="20KiB", **options).path


def whole(path):
    opened = layout.Dataset.open(path)
    assert not verify.problems(opened)
    return Records(path, split=list(opened.splits))


def test_the_table_has_every_small_feature_of_the_listed_splits(dataset):
    records = Records(dataset, split=BOTH)
    rows = [row for split in BOTH for row in Records(dataset, split=split)]
    assert records.table().to_pylist() == [
        {name: value for name, value in row.items() if name != "audio"} for row in rows
    ]
    assert records.table(["label"]).column_names == ["label"]
    assert len(Records(records, split="eval")) == len(Records(dataset, split="eval"))


def test_making_a_view_opens_no_shard(dataset, monkeypatch):
    for method in ("read", "read_shard"):
        monkeypatch.setattr(SplitReader, method, None)
    view = (
        Records(dataset).where(lambda row: row["num_samples"] > 3200).select(slice(None, None, -1))
    )
    view = view.with_columns(seconds=lambda row: row["num_samples"] / row["sample_rate"])
    assert 0.4 < min(view.table()["seconds"].to_pylist()) < 0.45


STEPS = st.lists(
    st.tuples(st.sampled_from(["where", "select", "add", "twice"]), st.integers(1, 5)), max_size=5
)


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """Two datasets whose tables have many row groups."""
    folders = [tmp_path_factory.mktemp("rows") for _ in range(2)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "_CHUNK_BYTES", 100)
        patch.setattr(table, "_GROUP_BYTES", 100)
        for first, folder in zip((0, 30), folders, strict=True):
            rows = ({"n": n, "w": ["é"] * (n % 3 + (not n % 30))} for n in range(first, first + 30))
            tfx_audio.write(rows, folder)
    return folders


@given(steps=STEPS)
def test_any_chain_of_views_equals_the_same_steps_on_a_list(numbered, steps):
    view = Records(numbered)
    rows = list(view)
    for step, k in steps:
        if step == "where":
            view = view.where(lambda row, k=k: row["n"] % 6 != k)
            rows = [row for row in rows if row["n"] % 6 != k]
        elif step == "select":
            chosen = np.random.default_rng(k).integers(-len(rows), len(rows), 25) if rows else []
            view, rows = view.select(chosen), [rows[n] for n in chosen]
        elif step == "add":
            view = view.with_columns(n=lambda row, k=k: row["n"] + k, at=range(len(rows)))
            rows = [row | {"n": row["n"] + k, "at": n} for n, row in enumerate(rows)]
        else:
            view, rows = Records([view, view]), rows * 2
    again = pickle.loads(pickle.dumps(view))
    assert list(view) == again[:] == again.table().to_pylist() == rows
    assert repr(again) == repr(view)


def test_select_takes_masks_and_names(dataset):
    records = Records(dataset)
    is_low = records.table().to_pandas().label == "low"
    assert {row["label"] for row in records.select(is_low)} == {"low"}
    narrow = records.select(["audio"]).where(lambda row: row["label"] == "low")
    assert (list(narrow[0]), len(narrow)) == (["audio"], is_low.sum())
    assert len(records.select([])) == records.where(lambda row: False).table().num_rows == 0


def test_added_columns_have_one_type(numbered):
    view = Records(numbered).with_columns(
        {"score": pd.Series(np.arange(60, dtype=np.float32), index=range(5, 65))},
        late_float=lambda row: row["n"] if row["n"] < 59 else 0.5,
        late_tags=lambda row: ["x"] * (row["n"] == 59),
        vector=np.ones((60, 2), np.float32),
        kind=pa.array(["a", "b"] * 30).dictionary_encode(),
        is_odd=lambda row: np.bool_(row["n"] % 2),
        corpus="mine",
    )
    expected = {"score": 1.0, "late_float": 1.0, "late_tags": [], "vector": np.ones(2)}
    expected |= {"kind": "b", "is_odd": True, "corpus": "mine"}
    np.testing.assert_equal(view.select(list(expected))[1], expected)
    assert [type(view[1][name]) for name in expected] == list(map(type, expected.values()))


def test_a_table_is_joined_by_id_and_mends_one_label(dataset):
    records, held_out = Records(dataset), Records(dataset, split="eval")[0]["id"]
    ids, labels = (records.table()[name].to_pylist() for name in ("id", "label"))
    corrected = records.with_columns(
        pd.DataFrame({"id": [ids[3], held_out], "label": ["mid", "x"]})
    )
    assert [row["label"] for row in corrected] == [*labels[:3], "mid", *labels[4:]]
    with pytest.raises(tfx_audio.OptionError, match="the id 'typo', which no record"):
        records.with_columns({"id": [ids[3], "typo"], "label": ["mid", "x"]})
    scores = pa.table({"id": ids[::-1], "score": range(len(ids))})
    assert records.with_columns(scores)[-1]["score"] == 0


def test_a_view_keeps_the_numbering_of_its_dataset(dataset):
    records = Records(dataset)
    assert records.where(lambda row: row["label"] == "low").classes() == ["high", "low"]
    assert records.with_columns(label="low").classes() == ["high", "low"]
    renamed = records.with_columns(label=lambda row: row["label"].upper())
    assert renamed.select([0]).classes() == ["HIGH", "LOW"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda r: r.where(lambda row: row["lable"]), "no feature 'lable'. Choose columns from id"),
        (lambda r: r.where(lambda row: row["audio"].any()), "'audio' is too bulky"),
        (lambda r: r.where([True]), "Give a function of a row"),
        (lambda r: r.select([True, False]), "The mask has 2 entries"),
        (lambda r: r.select([0.5]), "not a list of positions"),
        (lambda r: r.select([999]), "Record 999 is out of range"),
        (lambda r: r.with_columns(x=[1, 2]), "'x' has 2 values, but there are"),
        (lambda r: r.with_columns(x=lambda row: None), "no value for record 0"),
        (lambda r: r.with_columns(x=lambda row: {"a": 1}), "cannot be a column"),
        (lambda r: r.with_columns(x=lambda row: row["label"] == "low" or "no"), "cannot be a col"),
        (lambda r: r.with_columns(num_samples=5), "describes the stored audio"),
        (lambda r: r.with_columns({"id": ["a", "a"], "x": [1, 2]}), "the id 'a' twice"),
        (lambda r: r.with_columns({"id": ["a"], "label": ["x"]}), "match none of these records"),
        (lambda r: r.with_columns({"id": [r[1]["id"]], "x": [1]}), "no row with id"),
        (lambda r: Records(r, split="eval"), "come from 'train'"),
        (lambda r: r.select([]).save("never"), "no records to save"),
    ],
)
def test_a_wrong_view_says_why(dataset, make, message):
    with pytest.raises((tfx_audio.Error, IndexError), match=message):
        make(Records(dataset))


def test_added_events_are_checked(dataset):
    events = {"event_labels": lambda _: ["a"], "event_starts": lambda _: [2.0]}
    with pytest.raises(tfx_audio.OptionError, match="Record 0: its event 'a' runs from 2 to 1"):
        Records(dataset).with_columns(**events, event_ends=lambda _: [1.0])


@pytest.mark.parametrize("encoding", ["pcm16", "flac"])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_save_copies_a_view_without_decoding(sounds, ingest, tmp_path, encoding, compression):
    options = {"splits": {"train": 3, "eval": 1}, "shard_bytes": "20KiB"}
    source = ingest(sounds, encoding=encoding, compression=compression, **options).path
    view = Records(source, split=BOTH).where(lambda row: 3200 < row["num_samples"] < 6000)
    view = view.with_columns(label=lambda row: row["label"].upper(), tags=lambda _: ["a"], x=0.1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(audio_encodings, "decode", None)
        summary = view.save(tmp_path)
    assert list(summary.splits) == BOTH
    np.testing.assert_equal(list(whole(tmp_path)), list(view))
    assert whole(tmp_path).table().to_pylist() == view.table().to_pylist()
    assert whole(tmp_path).classes() == ["HIGH", "LOW"]
    stored = layout.Dataset.open(tmp_path).splits.values()
    assert max(split.features["audio"].largest for split in stored) == (5800,)
    assert {split.features["audio"].encoding for split in stored} == {encoding}


def test_saved_views_add_splits_and_keep_what_audio_needs(dataset, tmp_path):
    records = Records(dataset, split="train", columns=["audio", "label"])
    records.select([2, 0, 0]).save(tmp_path)
    records.select([1]).save(tmp_path, split="test")
    np.testing.assert_equal(
        Records(whole(tmp_path), columns=["audio", "label"])[:], records[[2, 0, 0, 1]]
    )
    assert {*whole(tmp_path)[0]} == {"audio", "label", "sample_rate", "num_samples", "channels"}
    with pytest.raises(tfx_audio.DatasetError, match="already has a split 'train'"):
        records.save(tmp_path)
    with pytest.raises(tfx_audio.DatasetError, match="never changes"):
        records.save(dataset, overwrite=True)


def test_encodings_and_formats_mix_in_a_saved_view(tmp_path):
    others = [ROOT / "tests/fixtures/format-2" / name for name in ("float32", "flac")]
    for number, sources in enumerate([others, others[:1]]):
        view = Records([FORMAT_1 / "ingested", *sources], columns=["id", "audio"])
        view.save(out := tmp_path / str(number))
        np.testing.assert_equal(Records(whole(out), columns=["id", "audio"])[:], list(view))


@pytest.mark.parametrize("name", ["ingested", "gzip", "written"])
def test_format_1_has_views_after_one_pass(name, tmp_path, monkeypatch):
    records, passes, read = Records(FORMAT_1 / name), [], SplitReader.small_features
    monkeypatch.setattr(SplitReader, "small_features", lambda r: passes.append(r) or read(r))
    key = "n" if name == "written" else "label"
    last = list(records)[1]
    view = records.where(lambda row: row[key] == last[key]).with_columns(new=[7])
    assert (view.table()[key].to_pylist(), len(passes)) == ([last[key]], 1)
    view.save(tmp_path)
    np.testing.assert_equal(list(whole(tmp_path)), [last | {"new": 7}])


def test_gzip_cannot_go_back():
    with pytest.raises(tfx_audio.DatasetError, match="rising order"):
        list(Records(FORMAT_1 / "gzip").select([1, 0]))


def test_a_large_view_holds_no_open_file(numbered, monkeypatch):
    monkeypatch.setattr(views, "_MOST_ROWS", 1000)
    records = Records(numbered)
    records[0], records[-1]
    before = len(os.listdir("/proc/self/fd"))
    kept = [records.select(np.arange(20_000) % 60) for _ in range(20)]
    assert kept[-1][19_999]["n"] == 19
    assert len(os.listdir("/proc/self/fd")) <= before


def loader(source):
    sampler = grain.samplers.IndexSampler(len(source), shuffle=True, seed=1, num_epochs=1)
    return iter(grain.DataLoader(data_source=source, sampler=sampler, worker_count=0))


def test_a_grain_checkpoint_is_restored_after_a_move_but_not_on_other_records(dataset, tmp_path):
    def view(path, label="low"):
        return (
            Records(path, columns=["id"]).where(lambda row: row["label"] == label).select(slice(9))
        )

    running = loader(view(dataset))
    next(running)
    state, rest = running.get_state(), list(running)
    moved = loader(view(shutil.copytree(dataset, tmp_path / "moved")))
    moved.set_state(state)
    assert list(moved) == rest
    with pytest.raises(ValueError, match="DataSource in checkpoint does not match"):
        loader(view(dataset, "high")).set_state(state)


def test_a_grain_checkpoint_of_the_first_release_is_restored(dataset):
    running = loader(Records(dataset, columns=["id"]))
    next(running)
    state = json.loads(running.get_state())
    state["data_source"] = f"Records({str(dataset)!r}, split='train', columns=['id'])"
    restored = loader(Records(dataset, columns=["id"]))
    restored.set_state(json.dumps(state).encode())
    assert list(restored) == list(running)


def test_views_import_no_tensorflow(dataset):
    script = (
        "import sys, tfx_audio; tfx_audio.Records(sys.argv[1]).where(lambda r: r['label'] < 'i')[0]"
        "; assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, dataset], check=True)


def by_id(records):
    return {row["id"]: row for row in records}


def test_ingest_splits_a_dataset_anew_without_decoding(dataset, tmp_path):
    options = {"hold_out": {"test": {"speaker": ["s1"]}}, "splits": {"train": 1, "dev": 1}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(audio_encodings, "decode", None)
        dry = tfx_audio.ingest(dataset, tmp_path, dry_run=True, split_by="speaker", **options)
        assert not os.listdir(tmp_path)
        summary = tfx_audio.ingest(dataset, tmp_path, split_by="speaker", **options)
    assert summary.groups == dry.groups
    assert summary.groups["speaker"]["test"] == ["s1"]
    assert sorted(map(len, summary.groups["speaker"].values())) == [1, 1, 1]
    np.testing.assert_equal(by_id(whole(tmp_path)), by_id(whole(dataset)))
    before = contents(tmp_path)
    assert tfx_audio.ingest(dataset, tmp_path, split_by="speaker", **options) == summary
    with pytest.raises(tfx_audio.DatasetError, match="folds was None, not 2"):
        tfx_audio.ingest(dataset, tmp_path, folds=2)
    assert contents(tmp_path) == before


def test_the_command_splits_a_dataset_as_it_would_the_corpus(dataset, sounds, ingest, tmp_path):
    command("ingest", dataset, tmp_path, "--splits", "a=1,b=1")
    direct = ingest(sounds, splits={"a": 1, "b": 1}, name_pattern="{speaker}_{}").path
    assert by_id(Records(tmp_path, split="a")).keys() == by_id(Records(direct, split="a")).keys()
    assert whole(tmp_path).sample_rates == [8000]
    assert "both the source and the output" in command("ingest", dataset, dataset, status=2).stderr


@pytest.mark.parametrize("options", [{"sample_rate": 16_000}, {"encoding": "flac"}])
def test_an_option_that_changes_the_audio_decodes_it_again(dataset, ingest, options):
    made = whole(ingest(dataset, **options).path)
    assert made.sample_rates == [options.get("sample_rate", 8000)]
    assert by_id(Records(made, split="eval")).keys() == by_id(Records(dataset, split="eval")).keys()


def test_written_records_are_a_like_dataset(ingest, tmp_path):
    for n in range(3):
        save(tmp_path / f"in/{n}.wav", tone(8000, seed=n))
    rows = [
        {"audio": tmp_path / f"in/{n}.wav", "labels": ["a"] * n, "at": [n / 2]} for n in range(3)
    ]
    source = ingest(rows).path
    tfx_audio.write(Records(source), same := tmp_path / "same")
    np.testing.assert_equal(list(whole(same)), list(Records(source)))
    old, new = (layout.Dataset.open(path).split("train") for path in (source, same))
    assert (new.features, new.shards[0].bytes) == (old.features, old.shards[0].bytes)

    def changed(row):
        return row | {"audio": row["audio"][:100] * (0.3 if row["labels"] else 1)}

    tfx_audio.write(map(changed, Records(source)), cut := tmp_path / "cut")
    for row, original in zip(Records([cut, source]), Records(source), strict=False):
        np.testing.assert_array_equal(row["audio"], changed(original)["audio"], strict=True)
        assert (row["num_samples"], row["peak"]) == (100, np.abs(row["audio"]).max())


def test_a_record_whose_audio_became_a_spectrogram_is_written_as_it_is(dataset, tmp_path):
    row = Records(dataset)[0] | {"audio": np.ones((5, 64))}
    tfx_audio.write([row], tmp_path)
    np.testing.assert_equal(Records(tmp_path)[0], row)


def test_a_view_can_state_the_rate_that_written_rows_lack(tmp_path):
    tfx_audio.write([{"audio": np.ones(4000, np.int16)}], tmp_path / "rows")
    view = Records(tmp_path / "rows").with_columns(sample_rate=8000)
    assert view.sample_rates == [8000]
    assert view.save(tmp_path / "saved").splits["train"]["seconds"] == 0.5
