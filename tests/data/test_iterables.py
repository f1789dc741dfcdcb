import numpy as np
import pytest
import tensorflow as tf

import tfx_audio
from tfx_audio import data


def rows(count=5):
    for n in range(count):
        yield (
            {"wave": np.full((n + 1, 2), n, float), "text": f"é{n}\0", "fixed": [n, n]},
            float(n) or 0.5,
        )


def test_the_signature_is_inferred_narrowed_and_padded():
    dataset = data.from_generator(rows, batch_size=3)
    assert dataset.element_spec == (
        {
            "wave": tf.TensorSpec([None, None, 2], tf.float32),
            "text": tf.TensorSpec([None], tf.string),
            "fixed": tf.TensorSpec([None, 2], tf.int64),
        },
        tf.TensorSpec([None], tf.float32),
    )
    for _ in range(2):
        (x, y), (_, last) = dataset.as_numpy_iterator()
        assert x["wave"][:, :, 0].tolist() == [[0, 0, 0], [1, 1, 0], [2, 2, 2]]
        assert (x["text"][1], y.tolist(), last.tolist()) == ("é1\0".encode(), [0.5, 1, 2], [3, 4])


def test_a_reused_buffer_is_copied():
    def refilled():
        buffer = np.zeros(1)
        for buffer[0] in range(3):
            yield buffer

    assert data.first(data.from_generator(refilled)).numpy().tolist() == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ({"x": np.zeros(3, int)}, r"Row 300, key 'x': its shape is \[3\].*variable=\['x'\]"),
        ({"x": np.full(2, 0.5)}, "Row 300, key 'x': it is float32"),
        ({"y": 1}, "Row 300 differs from the first in 'x', 'y'"),
    ],
)
def test_a_row_that_breaks_the_signature_is_named(late, message):
    with pytest.raises(tf.errors.OpError, match=message):
        list(data.from_generator([{"x": np.zeros(2, int)}] * 300 + [late]))


def test_a_late_change_of_length_can_be_declared():
    late = [{"x": np.zeros(2)}] * 300 + [{"x": np.ones(3)}]
    assert data.first(data.from_generator(late, batch_size=301, variable=["x"]))["x"].shape == (
        301,
        3,
    )


@pytest.mark.parametrize("wrap", [lambda g: g, lambda g: lambda: g])
def test_a_one_shot_generator_gives_one_whole_epoch_then_an_error(wrap):
    dataset = data.from_generator(wrap(iter(range(400))), batch_size=64)
    assert tf.concat(list(dataset), 0).numpy().tolist() == list(range(400))
    with pytest.raises(tf.errors.OpError, match="used up"):
        list(dataset)


def test_no_rows_and_oversized_batches_fail_at_the_call():
    with pytest.raises(tfx_audio.CorpusError, match="no rows"):
        data.from_generator([])
    with pytest.raises(tfx_audio.OptionError, match="Lower batch_size"):
        data.from_generator([np.zeros(100_000)], memory="8MiB")


def test_from_source_shuffles_and_pads_anything_indexable():
    dataset = data.from_source(list(rows(50)), batch_size=8, shuffle=True)
    order = [n for x, _ in dataset for n in x["fixed"][:, 0].numpy()]
    assert len(dataset) == 7
    assert order != sorted(order) == list(range(50))


def test_first_takes_any_dataset():
    assert data.first(tf.data.Dataset.range(5, 9).repeat()) == 5
    with pytest.raises(tfx_audio.OptionError, match="empty"):
        data.first(tf.data.Dataset.range(0))
