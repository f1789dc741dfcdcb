"""Curating loses no record, and a dataset that changes under its reader gives an error."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import tfx_audio
from tests.helpers import clips
from tfx_audio import Records, data
from tfx_audio.records.publish import Publisher


@pytest.fixture(scope="module")
def dataset(sounds, ingest):
    return ingest(sounds, splits={"train": 3, "eval": 1, "test": 1}, shard_bytes="40KiB").path


def counts(summary):
    return {name: split["records"] for name, split in summary.splits.items()}


def test_a_view_of_the_default_split_is_saved_with_the_others(dataset, tmp_path):
    whole = {name: len(Records(dataset, split=name)) for name in ("train", "eval", "test")}
    view = Records(dataset).select(slice(5)).select(["id", "label", "audio"]).with_columns(n=1.5)
    assert counts(view.save(tmp_path / "a")) == whole | {"train": 5}
    saved = Records(tmp_path / "a", split=list(whole))
    assert "digest" not in saved.features
    assert np.isnan(saved.table()["n"].to_numpy()).sum() == len(saved) - 5
    fewer = Records(dataset, split="eval").select(slice(2))
    assert counts(fewer.save(tmp_path / "a")) == whole | {"train": 5, "eval": 2}
    assert counts(Records(dataset, split="train").save(tmp_path / "b")) == {"train": whole["train"]}
    with pytest.raises(tfx_audio.OptionError, match="would be saved with its old ones"):
        Records(dataset).with_columns(label=lambda row: row["label"].upper()).save(tmp_path / "c")


def test_a_split_that_a_view_empties_goes_when_it_is_saved_over_its_source(dataset, tmp_path):
    both, kept = ["train", "eval"], {row["id"] for row in Records(dataset)}
    Records(dataset, split=both).save(tmp_path)
    view = Records(tmp_path, split=both).where(lambda row: row["id"] in kept)
    assert counts(view.save(tmp_path, overwrite=True)) == {"train": len(kept)}


def test_a_save_that_was_killed_as_its_files_moved_is_finished_by_its_rerun(dataset, tmp_path):
    def curate():
        view = Records(tmp_path).where(lambda row: row["label"] == "low")
        return view.save(tmp_path, overwrite=True)

    def killed(self):
        raise KeyboardInterrupt

    Records(dataset).save(tmp_path)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Publisher, "_move_into_place", killed)
        curate()
    assert curate().splits.keys() == {"train", "eval", "test"}
    assert {row["label"] for row in Records(tmp_path)} == {"low"}


def test_what_pandas_has_sorted_goes_by_its_index(dataset):
    records = Records(dataset)
    frame = records.table().to_pandas().sort_values("rms")
    low = [row["id"] for row in records if row["label"] == "low"]
    for table in (frame, frame.set_index("id")):
        assert [row["id"] for row in records.select(table["label"] == "low")] == low
        assert all(row["copy"] == row["label"] for row in records.with_columns(copy=table["label"]))
    for view, table in ((records, frame.set_index("rms")), (records.select(frame.index), frame)):
        with pytest.raises(tfx_audio.OptionError, match="does not say which record"):
            view.select(table["label"] == "low")


def test_a_saved_view_keeps_its_parents_numbering(dataset, ingest, tmp_path):
    def numbers(source, **options):
        return {*data.first(data.from_records(source, label="label", **options))[1].numpy()}

    low = Records(dataset, split="eval").where(lambda row: row["label"] == "low")
    low.save(tmp_path / "low")
    assert numbers(tmp_path / "low", split="eval") == numbers(ingest(low).path, split="eval") == {1}
    alone = ingest(clips(tmp_path / "in", "test/low/a.wav", "test/mid/a.wav")).path
    with pytest.raises(tfx_audio.OptionError, match=r"no train split.*classes="):
        numbers(alone, split="test")
    assert numbers(alone, split="test", classes=["high", "low", "mid"]) == {1, 2}


@pytest.mark.parametrize("damage", ["missing", "copied over"])
def test_the_tensorflow_reader_refuses_a_wrong_shard(tmp_path, damage):
    rows = ({"x": np.full(200, n, np.float32)} for n in range(12))
    tfx_audio.write(rows, tmp_path, shard_bytes="4KiB")
    first, second, *_ = sorted(tmp_path.glob("Split-train/*"))
    opened = data.from_records(tmp_path, reader="tensorflow")
    second.unlink() if damage == "missing" else shutil.copy(first, second)
    with pytest.raises(tfx_audio.DatasetError, match=second.name):
        data.from_records(tmp_path, reader="tensorflow")
    if damage == "missing":
        with pytest.raises(Exception, match=second.name):
            list(opened)


@pytest.mark.parametrize("others", [10, 5000])
def test_another_dataset_copied_over_an_open_one_gives_an_error(tmp_path, others):
    tfx_audio.write(({"n": n} for n in range(5000)), tmp_path / "a")
    tfx_audio.write(({"n": n + 5000} for n in range(others)), tmp_path / "b")
    program = """if True:
        import shutil, tfx_audio
        records = tfx_audio.Records("a")
        records[0], shutil.copytree("b", "a", dirs_exist_ok=True)
        for n in (1, 4999):
            try:
                print(records[n])
            except tfx_audio.DatasetError:
                print("error")
    """
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"error\n" * 2
