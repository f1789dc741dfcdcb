"""Nothing of the user's is ever removed, and a kill at any instant leaves a whole dataset."""

import builtins
import itertools
import os
import resource
import shutil

import pytest

import tfx_audio
from tests.conftest import in_this_process
from tests.helpers import contents, put, save, tone
from tfx_audio.records import layout, verify
from tfx_audio.records.export import export_array_record

MINE = {
    "notes.txt": b"a",
    "index/mine.npy": b"b",
    "Split-A/take.wav": b"c",
    "Split-train/take.wav": b"d",
}


def states_at_each_file_operation(out, work, folder):
    """Runs `work`, and copies `out` before each change to a file. A kill would leave that copy."""
    numbers, is_copying = itertools.count(), False

    def watched(operation):
        def call(path, *arguments, **options):
            nonlocal is_copying
            is_read = operation is original_open and "r" in (*arguments, "r")[0]
            is_ours = str(out) in str(path) or options.get("dir_fd") is not None
            if is_ours and not is_read and not is_copying and out.exists():
                is_copying = True
                shutil.copytree(out, folder / str(next(numbers)))
                is_copying = False
            return operation(path, *arguments, **options)

        return call

    original_open = builtins.open
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builtins, "open", watched(original_open))
        for name in ("replace", "rename", "remove", "unlink", "rmdir", "mkdir", "truncate"):
            patch.setattr(os, name, watched(getattr(os, name)))
        work(out)
    return [folder / str(number) for number in range(next(numbers))]


def read(folder):
    """Returns each split's labels, once every checksum has passed; None if there is no dataset."""
    try:
        dataset = layout.Dataset.open(folder)
    except tfx_audio.DatasetError:
        return None
    assert not [problem for problem in verify.problems(dataset) if "take.wav" not in problem]
    return {
        split: sorted(row["label"] for row in tfx_audio.Records(folder, split=split))
        for split in dataset.splits
    }


def ingesting(tmp_path, label, splits, overwrite):
    for split, n in itertools.product(splits, range(3 if label == "old" else 2)):
        save(tmp_path / label / split / label / f"{n}.wav", tone(seed=[n, len(split)]))
    # A copy, so that a part is written again.
    save(tmp_path / label / splits[0] / label / "twin.wav", tone(seed=[0, len(splits[-1])]))
    return lambda out: tfx_audio.ingest(
        tmp_path / label, out, shard_bytes="40KiB", overwrite=overwrite
    )


def writing(tmp_path, label, splits, overwrite):
    rows = [{"audio": tone(), "label": label}] * (3 if label == "old" else 2)
    return lambda out: tfx_audio.write(
        rows, out, split=splits[0], shard_bytes="4KiB", overwrite=overwrite
    )


@pytest.mark.parametrize(
    ("job", "old_splits", "new_splits", "overwrite"),
    [
        (ingesting, [], ["train"], False),
        (ingesting, ["train", "test"], ["train", "dev"], True),
        (writing, [], ["train"], False),
        (writing, ["train"], ["eval"], False),
        (writing, ["train"], ["train"], True),
    ],
)
def test_a_kill_at_any_file_operation_leaves_the_old_dataset_or_the_new(
    tmp_path, job, old_splits, new_splits, overwrite
):
    out, mine = tmp_path / "out", MINE if old_splits else {}
    with in_this_process():
        if old_splits:
            job(tmp_path, "old", old_splits, False)(out)
        for name, content in mine.items():
            put(out / name, content)
        old, work = read(out), job(tmp_path, "new", new_splits, overwrite)
        states = states_at_each_file_operation(out, work, tmp_path / "states")
        new, finished = read(out), contents(out)
        found = list(map(read, states))
        turn = found.index(new)
        assert found == [old] * turn + [new] * (len(found) - turn)
        assert 5 < turn < len(found) - 3
        assert all(contents(state).items() >= mine.items() for state in [*states, out])

        distinct = {tuple(sorted(contents(state))): state for state in states}
        for state in distinct.values():
            if job is writing and not overwrite and read(state) == new:
                with pytest.raises(tfx_audio.DatasetError, match="already has a split"):
                    work(state)
            else:
                work(state)
            assert contents(state) == finished


@pytest.mark.parametrize("job", [ingesting, writing])
@pytest.mark.parametrize(
    "name",
    [
        "dataset.json",
        "index/train.npy",
        "index",
        "Split-train/part-00000-00000.tfrecord",
        ".staging/draft.wav",
    ],
)
def test_overwrite_never_replaces_a_file_that_is_not_ours(tmp_path, job, name):
    mine = put(tmp_path / "out" / name, '{"mine": 1}')
    with in_this_process(), pytest.raises(tfx_audio.DatasetError, match=f"{name} is in the way"):
        job(tmp_path, "new", ["train"], True)(tmp_path / "out")
    assert mine.read_text() == '{"mine": 1}'


def test_the_corpus_survives_an_output_that_holds_it_or_links_to_it(tmp_path):
    clip = save(tmp_path / "out/Split-A/yes/a.wav")
    (tmp_path / "link").symlink_to(clip.parents[1])
    with pytest.raises(tfx_audio.OptionError, match="both the corpus and the output"):
        tfx_audio.ingest(clip.parents[1], tmp_path / "link", overwrite=True)
    with in_this_process():
        for _ in range(2):
            tfx_audio.ingest(clip.parents[1], tmp_path / "out", overwrite=True)
    assert clip.exists()


def test_a_full_disk_leaves_the_old_split(tmp_path):
    tfx_audio.write([{"n": 1}], tmp_path)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    # The shard, the index, the table and the description each meet one of these first.
    for size in (8, 100, 200, 700):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                tfx_audio.write([{"n": 2}], tmp_path, overwrite=True)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert contents(tmp_path) == before


def test_a_rerun_tidies_up_after_a_killed_export_and_spares_other_files(tmp_path):
    def export(out, overwrite=False):
        export_array_record(layout.Dataset.open(tmp_path / "in"), str(out), overwrite=overwrite)

    writing(tmp_path, "old", ["train"], False)(tmp_path / "in")
    out = tmp_path / "out"
    for state in states_at_each_file_operation(out, export, tmp_path / "states"):
        is_done = not (state / ".staging-exported/moving").exists() and any(state.glob("train-*"))
        export(state, overwrite=is_done)
        assert sorted(os.listdir(state)) == sorted(os.listdir(out))
    mine = put(out / "mine.array_record", b"")
    export(out, overwrite=True)
    assert mine.exists()
