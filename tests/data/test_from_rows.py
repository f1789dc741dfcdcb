import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfx_audio
from tfx_audio import data
from tfx_audio.records.batching.order import permuted

X = np.random.default_rng(0).normal(size=(23, 2000))
ROWS = np.arange(23)


def labels(dataset):
    return [batch[1].numpy().tolist() for batch in dataset]


def windows(**options):
    return data.from_rows(X, ROWS, **{"window": 50, "hop": 25, "batch_size": 4} | options)


@settings(max_examples=25)
@given(
    st.integers(1, 40), st.integers(1, 50), st.booleans(), st.sampled_from([(5, 40), (5, 40, 2)])
)
def test_windows_equal_tf_signal_frame(window, hop, pad_end, shape):
    x = X.flat[: np.prod(shape)].reshape(shape)
    found = tf.concat(
        list(data.from_rows(x, window=window, hop=hop, pad_end=pad_end, batch_size=2)), 0
    )
    expected = tf.signal.frame(x.astype(np.float32), window, hop, pad_end, axis=1)
    np.testing.assert_array_equal(found, expected, strict=True)


def test_paths_memmaps_and_their_views_read_the_same(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "f.npy", np.asfortranarray(X))
    mapped, changed = (np.load(tmp_path / "x.npy", mmap_mode=mode) for mode in "rc")
    changed[3] = 0
    for given_, same in [
        (tmp_path / "x.npy", X),
        (str(tmp_path / "f.npy"), X),
        (mapped[20:2:-2, 7:], X[20:2:-2, 7:]),
        (changed, np.array(changed)),
    ]:
        found, expected = (data.first(data.from_rows(x, window=9, hop=9)) for x in (given_, same))
        np.testing.assert_array_equal(found, expected)


def test_a_matrix_over_2_gb_stays_out_of_the_graph():
    huge = np.broadcast_to(X[0], (400_000, 2000))
    dataset = data.from_rows(huge, window=50, hop=25, batch_size=256, shuffle=True)
    assert (len(dataset), data.first(dataset).shape) == (1563, (256, 79, 50))


def test_keras_fits_79_named_inputs_and_two_named_outputs():
    inputs = {f"input_{n}": keras.Input([50], name=f"input_{n}") for n in range(79)}
    joined = keras.layers.Concatenate()(list(inputs.values()))
    heads = {"kind": (3, "softmax"), "size": (1, None)}
    model = keras.Model(
        inputs, {name: keras.layers.Dense(*form, name=name)(joined) for name, form in heads.items()}
    )
    model.compile(keras.optimizers.SGD(1e-5), {"kind": "categorical_crossentropy", "size": "mse"})
    dataset = data.from_rows(
        X,
        {"kind": ROWS % 3, "size": X[:, :1]},
        sample_weight={"kind": np.ones(23), "size": [0.5] * 23},
        num_classes={"kind": 3},
        named_inputs=True,
        window=50,
        hop=25,
    )
    x, y, weights = data.first(dataset)
    np.testing.assert_array_equal(x["input_78"], X[:, -50:].astype(np.float32))
    assert (y["kind"][1].numpy().tolist(), weights["size"].dtype) == ([0, 1, 0], tf.float32)
    losses = model.fit(dataset, epochs=3, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_each_epoch_has_a_new_seeded_order_and_can_be_resumed():
    dataset = windows(shuffle=True, seed=5)
    first, second, third = labels(dataset), labels(dataset), labels(dataset)
    assert first != second != third
    assert sorted(np.concatenate(second)) == list(ROWS)
    assert labels(windows(shuffle=True, seed=5).repeat(2)) == first + second
    assert labels(windows(shuffle=True, seed=6)) != first
    assert (
        labels(windows(shuffle=True, seed=5, start_epoch=1, start_batch=4).repeat(2))
        == second[4:] + third
    )


def test_the_shuffle_is_pinned_and_even():
    assert permuted(np.arange(10), 10, 0, 0).tolist() == [3, 4, 5, 0, 1, 6, 7, 8, 2, 9]
    for size in (1, 64, 65, 10_000):
        assert sorted(permuted(np.arange(size), size, 1, 2)) == list(range(size))
    counts = np.bincount([permuted(np.arange(1), 10, 0, epoch)[0] for epoch in range(2000)])
    assert 150 < counts.min() <= counts.max() < 250
    order = permuted(np.arange(10_000), 10_000, 0, 0)
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.05


def test_workers_share_an_epoch():
    shares = [np.concatenate(labels(windows(shuffle=True, shard=(n, 3)))) for n in range(3)]
    assert sorted(np.concatenate(shares)) == list(ROWS)
    contexts = [tf.distribute.InputContext(3, n) for n in range(3)]
    assert [len(windows(shard=context, drop_remainder=True)) for context in contexts] == [1, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hop": 0}, "hop is 0"),
        ({"window": 2001}, "window is 2,001, but a row has 2,000"),
        ({"sample_weight": ROWS[:5]}, "sample_weight has 5 entries, but x has 23"),
        ({"num_classes": 20}, "Row 20 has the label 20"),
        ({"shard": (2, 2)}, r"shard is \(2, 2\)"),
        ({"hop": 1, "memory": "1MiB"}, "A batch can take 1.5MiB"),
    ],
)
def test_wrong_arguments_fail_at_the_call(options, message):
    with pytest.raises(tfx_audio.OptionError, match=message):
        windows(**options)
