import collections

import numpy as np
import pytest
import tensorflow as tf

import tfx_audio
from tfx_audio import Records, data, features


def rows(count, first=0):
    for n in range(first, first + count):
        label = "rare" if n % 20 == 0 else "some" if n % 4 == 1 else "most"
        audio = np.arange(100 + n % 9 * 100, dtype=np.float32)
        tags = [label] + ["extra"] * (n % 10 == 0)
        yield {"audio": audio, "sample_rate": 1000, "n": n, "label": label, "tags": tags}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    made = {name: tmp_path_factory.mktemp(name) for name in ("large", "small", "gzip")}
    tfx_audio.write(rows(200), made["large"], shard_bytes="50KiB")
    tfx_audio.write(rows(20, 1000), made["small"])
    tfx_audio.write(rows(200), made["gzip"], shard_bytes="50KiB", compression="gzip")
    return made


def values(dataset, name="n"):
    return [value for batch in dataset for value in batch[name].numpy().tolist()]


BATCHINGS = [{"batch_size": 16}, {"batch_seconds": 6}]


@pytest.mark.parametrize("batching", BATCHINGS)
def test_weights_give_exact_shares_and_go_through_every_record(folders, batching):
    sources = [folders["large"], Records(folders["small"])]
    dataset = data.from_records(sources, weights=[1, 3], **batching)
    epochs = [values(dataset) for _ in range(5)]
    assert all((len(e), sum(n < 1000 for n in e)) == (220, 55) for e in epochs)
    assert len({n for n in epochs[0] if n < 1000}) == 55
    assert {n for epoch in epochs for n in epoch} == {*range(200), *range(1000, 1020)}
    assert max(values(data.from_records(sources, weights=[1, 0], **batching))) == 199


@pytest.mark.parametrize("batching", BATCHINGS)
def test_balance_draws_each_value_equally(folders, batching):
    dataset = data.from_records(folders["large"], balance="label", **batching)
    assert sorted(collections.Counter(values(dataset, "label")).values()) == [66, 67, 67]


@pytest.mark.parametrize("power", [0, 0.5])
def test_balance_can_even_out_in_part(folders, power):
    stored = collections.Counter(values(data.from_records(folders["large"]), "label"))
    dataset = data.from_records(folders["large"], balance="label", balance_power=power)
    shares = {label: count ** (1 - power) for label, count in stored.items()}
    expected = {label: 200 * share / sum(shares.values()) for label, share in shares.items()}
    assert collections.Counter(values(dataset, "label")) == pytest.approx(expected, abs=1)


def test_balance_takes_lists_and_joins_unknown_labels(folders):
    found = values(data.from_records(folders["large"], balance="tags", columns=["n"]))
    assert sum(n % 4 == 1 for n in found) == 50
    pairs = data.from_records(
        folders["large"], label="label", classes=["rare", "unknown"], balance="label"
    )
    assert np.bincount(np.concatenate([y for _, y in pairs])).tolist() == [100, 100]


def test_weights_and_balance_combine(folders):
    sources = [folders["large"], folders["small"]]
    found = values(data.from_records(sources, weights=[0.7, 0.3], balance="label"))
    assert (sum(n >= 1000 for n in found), found.count(1000)) == (66, 22)


def test_crops_by_length_are_in_proportion_and_each_its_own(folders):
    dataset = data.from_records(folders["small"], crop=100, random_crop="by_length", shuffle=True)
    crops = [(int(n), int(a[0])) for b in dataset for n, a in zip(b["n"], b["audio"], strict=True)]
    assert collections.Counter(n for n, _ in crops) == {n: 1 + n % 9 for n in range(1000, 1020)}
    assert len(set(crops)) > 0.9 * len(crops)


@pytest.mark.parametrize("batching", BATCHINGS)
def test_sampling_is_seeded_shards_and_resumes(folders, batching):
    def dataset(seed=1, **options):
        return data.from_records(
            [folders["large"], folders["small"]], weights=[1, 1], balance="label", crop=400,
            random_crop="by_length", seed=seed, **batching, **options,
        )  # fmt: skip

    def drawn(batches):
        return [(values([b]), b["audio"][:, 0].numpy().tolist()) for b in batches]

    unbroken = dataset()
    first, second = drawn(unbroken), drawn(unbroken)
    assert drawn(dataset(seed=2)) != first != second
    assert drawn(dataset(start_epoch=1, start_batch=4)) == second[4:]
    shares = [b for n in range(3) for b in drawn(dataset(shard=(n, 3), start_epoch=1))]
    crops = [sorted(c for b in epoch for c in zip(*b, strict=True)) for epoch in (shares, second)]
    assert crops[0] == crops[1]


@pytest.mark.parametrize("workers", [1, 4, 7])
def test_batches_by_duration_cover_every_clip_once_in_equal_numbers(folders, workers):
    options = {"batch_seconds": 6, "shuffle": True, "drop_remainder": True}
    shares = [
        list(data.from_records(folders["large"], shard=(n, workers), **options))
        for n in range(workers)
    ]
    assert len(set(map(len, shares))) == 1
    assert sorted(n for share in shares for n in values(share)) == list(range(200))
    assert max(tf.size(batch["audio"]) for share in shares for batch in share) <= 6000


@pytest.mark.parametrize(
    ("name", "reader"), [("large", "auto"), ("gzip", "auto"), ("large", "tensorflow")]
)
def test_every_reader_takes_a_view(folders, name, reader):
    kept = Records(folders[name]).where(lambda row: row["n"] % 9 < 2 and not 40 < row["n"] < 150)
    view = kept.select([0, *range(len(kept))]).with_columns(
        label=lambda row: f"new {row['n']}", at=np.arange(len(kept) + 1) / 10, more=lambda _: [1, 2]
    )
    batches = list(data.from_records(view, batch_size=5, reader=reader))
    for column in ("n", "at", "more"):
        assert values(batches, column) == view.table()[column].to_pylist()
    assert values(batches, "label")[:3] == [b"new 0", b"new 0", b"new 1"]
    assert values(batches, "num_samples") == [len(row["audio"]) for row in view]
    # The budget and the buckets follow the clips that are left.
    backwards = view.select(slice(None, None, -1))
    mixed = data.from_records(backwards, batch_seconds=0.4, shuffle=True, reader=reader)
    assert sorted(values(mixed, "at")) == values(batches, "at")


def test_a_saved_checkpoint_resumes_the_ops_reader(folders, tmp_path):
    def iterator():
        dataset = data.from_records(
            Records(folders["large"]).select(slice(60)), reader="tensorflow", label="label",
            shuffle=True, crop=150, random_crop=True, augment=[features.RandomGain()], batch_size=8,
        )  # fmt: skip
        return iter(dataset.repeat(4))

    running, restored = iterator(), iterator()
    for _ in range(22):
        next(running)
    tf.train.Checkpoint(it=restored).read(
        tf.train.Checkpoint(it=running).write(str(tmp_path / "c"))
    )
    rest = [[x.numpy() for x, _ in it] for it in (running, restored)]
    np.testing.assert_equal(*rest)
    assert len(rest[0]) == 10
    assert len({x.tobytes() for x in rest[0]}) == 10


@pytest.mark.parametrize("batching", BATCHINGS)
def test_workers_of_the_ops_reader_agree_whatever_their_global_seeds(folders, batching):
    epochs = [[], []]
    for worker in range(2):
        tf.random.set_seed(worker + 5)
        dataset = data.from_records(
            folders["large"], reader="tensorflow", shuffle=True, shard=(worker, 2), **batching
        )
        for epoch in epochs:
            epoch += values(dataset)
    tf.random.set_seed(None)
    assert epochs[0] != epochs[1]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(200))


@pytest.mark.parametrize("large", [b"\xff" * 200_000, "x" * 200_000, ["x" * 100_000] * 2], ids=type)
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_text_and_bytes_count_against_the_budget(tmp_path, large, compression):
    tfx_audio.write([{"large": large, "name": "a"}] * 40, tmp_path, compression=compression)
    with pytest.raises(tfx_audio.OptionError, match=r"A batch can take 6\.1MiB"):
        data.from_records(tmp_path, memory="8MiB")
    assert len(list(data.from_records(tmp_path, memory="8MiB", batch_size=4))) == 10
    assert len(data.from_records(tmp_path, memory="8MiB", columns=["name"])) == 2


def test_datasets_need_to_agree_only_on_what_is_read(folders, tmp_path):
    tfx_audio.write(({**row, "speaker": "a", "n": "x"} for row in rows(3)), tmp_path / "a")
    assert len(data.from_records([folders["small"], tmp_path / "a"], label="label")) == 1
    tfx_audio.write(({**row, "sample_rate": 2000} for row in rows(3)), tmp_path / "b")
    mixed = [folders["small"], tmp_path / "b"]
    with pytest.raises(tfx_audio.OptionError, match=r"the rates \[1000, 2000\]"):
        data.from_records(mixed, label="label")
    assert set(values(data.from_records(mixed), "sample_rate")) == {1000, 2000}
    one_rate = Records(mixed).where(lambda row: row["sample_rate"] == 2000)
    assert len(data.from_records(one_rate, label="label")) == 1


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("large", {"weights": [1, 2]}, "a share for each of the 1 datasets"),
        ("large", {"weights": [-1]}, "none below zero"),
        ("large", {"balance": "lable"}, "no feature 'lable'"),
        ("large", {"random_crop": "long", "crop": 5}, "choose from False, True, 'by_length'"),
        ("gzip", {"balance": "label"}, "need random access, which the gzip of"),
        ("large", {"balance": "label", "reader": "tensorflow"}, "need random access"),
    ],
)
def test_wrong_sampling_fails_at_the_call(folders, name, options, message):
    with pytest.raises(tfx_audio.OptionError, match=message):
        data.from_records(folders[name], **options)


def test_a_view_is_never_read_as_something_else(folders):
    view = Records(folders["gzip"])
    for wrong, options, message in [
        (view, {"split": "eval"}, "come from 'train'"),
        (view.select([1, 0]), {}, "not in stored order"),
        (view.select([]), {}, "has no records"),
    ]:
        with pytest.raises(tfx_audio.OptionError, match=message):
            data.from_records(wrong, **options)
