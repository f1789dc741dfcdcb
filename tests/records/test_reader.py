import concurrent.futures
import inspect
import json
import os
import pickle
import subprocess
import sys

import grain
import numpy as np
import pytest

import tfx_audio
from tests.helpers import command, put
from tfx_audio import Records, data, write
from tfx_audio.records import layout, verify
from tfx_audio.records.split_reader import MAX_OPEN_SHARDS


def rows(count, start=0):
    return ({"n": n, "x": np.full(120, n, np.float32)} for n in range(start, start + count))


@pytest.fixture
def dataset(tmp_path):
    write(rows(300), tmp_path / "d", shard_bytes="2KiB")
    return tmp_path / "d"


def test_indices_slices_columns_and_lists_of_datasets(dataset, tmp_path):
    write(rows(5, 300), tmp_path / "more")
    records = Records([dataset, tmp_path / "more"], columns=["n"])
    assert (len(records), records[-1], records[np.int64(300)]) == (305, {"n": 304}, {"n": 300})
    assert records[298:302] == records[[298, 299, 300, 301]] == [{"n": n} for n in range(298, 302)]
    assert Records(dataset).features["x"] == {"dtype": "float32", "shape": (120,)}
    with pytest.raises(IndexError, match="305"):
        records[305]
    with pytest.raises(tfx_audio.OptionError, match="no split 'dev'; choose from 'train'"):
        Records(dataset, split="dev")
    with pytest.raises(tfx_audio.OptionError, match="no feature 'y'"):
        Records(dataset, columns=["y"])


def test_threads_share_a_bounded_set_of_open_files(dataset):
    records, before = Records(dataset), len(os.listdir("/proc/self/fd"))
    order = np.random.default_rng(0).integers(300, size=5000).tolist()
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert [row["x"][0] for row in pool.map(records.__getitem__, order)] == order
    assert len(os.listdir(dataset / "Split-train")) > MAX_OPEN_SHARDS
    assert len(os.listdir("/proc/self/fd")) <= before + MAX_OPEN_SHARDS + 10
    assert pickle.loads(pickle.dumps(records))[7]["n"] == 7


def test_forked_workers_read_without_tensorflow(dataset):
    program = """if True:
        import multiprocessing, sys, tfx_audio
        records = tfx_audio.Records(sys.argv[1])
        records[0], tfx_audio.ingest, tfx_audio.write
        def read(n): return records[n]["n"]
        with multiprocessing.get_context("fork").Pool(3) as pool:
            assert pool.map(read, range(300), 7) == list(range(300))
        print(sorted({"tensorflow", "tfx", "apache_beam"} & set(sys.modules)))
    """
    assert subprocess.check_output([sys.executable, "-c", program, dataset]) == b"[]\n"


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


def swap(shard):
    put(shard, shard.with_name("part-00000-00003.tfrecord").read_bytes())


@pytest.mark.parametrize(
    "harm",
    [lambda s: flip(s, -20), lambda s: os.truncate(s, s.stat().st_size // 3), os.remove, swap],
)
def test_damage_is_raised_by_readers_and_named_by_verify(dataset, harm):
    shard = dataset / "Split-train/part-00000-00002.tfrecord"
    harm(shard)
    with pytest.raises(tfx_audio.DatasetError, match=shard.name):
        list(Records(dataset))
    (problem,) = verify.problems(layout.Dataset.open(dataset))
    assert problem.startswith(str(shard))


def test_verify_checks_the_index_and_looks_for_strays(dataset):
    assert "is whole: 300 records" in command("verify", dataset).stdout
    flip(dataset / "index/train.npy", -28)
    put(dataset / "Split-train/notes.txt", "")
    said = command("verify", dataset, status=1).stdout
    assert "train.npy: it fails its checksum" in said
    assert "notes.txt: not part of the dataset" in said
    with pytest.raises(tfx_audio.DatasetError):
        Records(dataset)[-1]


def test_gzip_shards_are_read_in_order_only(tmp_path):
    write(rows(9), tmp_path, compression="gzip", shard_bytes="2KiB")
    assert [row["n"] for row in Records(tmp_path)] == list(range(9))
    assert not list(verify.problems(layout.Dataset.open(tmp_path)))
    with pytest.raises(tfx_audio.DatasetError, match="no random access"):
        Records(tmp_path)[0]


def test_unfinished_foreign_and_newer_folders_are_refused_by_name(dataset, tmp_path):
    with pytest.raises(tfx_audio.DatasetError, match="not a dataset"):
        Records(tmp_path)
    (tmp_path / ".staging").mkdir()
    with pytest.raises(tfx_audio.DatasetError, match="unfinished"):
        Records(tmp_path)
    described = json.loads((dataset / "dataset.json").read_text())
    put(dataset / "dataset.json", json.dumps(described | {"format_version": 99}))
    with pytest.raises(tfx_audio.DatasetError, match="format version 99"):
        Records(dataset)


def test_records_are_a_grain_source(dataset):
    shuffled = grain.MapDataset.source(Records(dataset)).shuffle(seed=1).batch(50)
    assert sorted(n for batch in shuffled.to_iter_dataset() for n in batch["n"]) == list(range(300))


def test_grain_reads_the_export_and_keras_gets_it_back(dataset, tmp_path):
    paths = command("export", dataset, tmp_path / "ar", "--format", "array-record").stdout.split()
    assert len(paths) == 100
    sources = [grain.sources.ArrayRecordDataSource(paths)]
    if "reader_options" in inspect.signature(grain.sources.ArrayRecordDataSource).parameters:
        sources.append(
            grain.sources.ArrayRecordDataSource(paths, {"index_storage_option": "offloaded"})
        )
    for source in sources:
        decoded = grain.MapDataset.source(source).map(tfx_audio.decode_record)
        np.testing.assert_equal(list(decoded), list(rows(300)))
        batches = data.from_source(
            source, decode=tfx_audio.decode_record, batch_size=64, shuffle=True
        )
        assert sorted(n for batch in batches for n in batch["n"].numpy()) == list(range(300))
    again = command("export", dataset, tmp_path / "ar", "--format", "array-record", status=1)
    assert "--overwrite" in again.stderr
