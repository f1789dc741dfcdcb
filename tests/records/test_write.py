import os

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tfx_audio
from tests.helpers import contents, put
from tfx_audio import Records, write

DTYPES = st.sampled_from(["?", "i1", "u1", "i2", "i4", "i8", "u8", "f2", "f4", "f8", "c8"]).map(
    np.dtype
)
SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=12)
VALUES = st.one_of(
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.booleans(),
    st.text(max_size=200),
    st.binary(max_size=200),
    st.lists(st.text(max_size=5), min_size=1, max_size=3),
    arrays.arrays(DTYPES, SHAPES),
    DTYPES.filter(lambda dtype: dtype.kind != "c").flatmap(arrays.from_dtype),
)


@given(
    st.dictionaries(
        st.sampled_from(["audio", "num_samples", "é", "x" * 200, "y"]), VALUES, min_size=1
    )
)
def test_write_then_read_is_identity(tmp_path_factory, row):
    out = tmp_path_factory.mktemp("rows")
    write([row], out)
    found = Records(out)[0]
    assert found.keys() == row.keys()
    for name, value in row.items():
        assert type(found[name]) is type(value) or isinstance(value, np.float64 | np.bool_)
        if isinstance(value, str | bytes | list):
            assert found[name] == value
        else:
            np.testing.assert_array_equal(found[name], value, strict=True)


def test_tensorflow_reads_the_shards_and_we_read_its_examples(tmp_path):
    rows = [
        {"audio": np.arange(n * 90, dtype=np.int16), "text": f"row {n}", "n": -n, "x": n / 4}
        for n in range(30)
    ]
    write(rows, tmp_path, shard_bytes="8KiB")
    shards = sorted(map(str, (tmp_path / "Split-train").iterdir()))
    assert len(shards) > 5
    assert max(map(os.path.getsize, shards)) <= 8192
    for row, record in zip(rows, tf.data.TFRecordDataset(shards), strict=True):
        example = tf.train.Example.FromString(record.numpy())
        assert example.features.feature["audio"].bytes_list.value == [row["audio"].tobytes()]
        assert example.features.feature["n"].int64_list.value == [row["n"]]
        np.testing.assert_equal(tfx_audio.decode_record(record), row)
        np.testing.assert_equal(tfx_audio.decode_record(example.SerializeToString()), row)
    with pytest.raises(tfx_audio.DatasetError, match="not a record"):
        tfx_audio.decode_record(b"RIFF....WAVE")


def test_tensors_views_and_odd_dtypes_survive(tmp_path):
    grid = np.arange(12.0).reshape(3, 4)
    row = {
        "tf": tf.constant(grid),
        "t": grid.T,
        "big": grid.astype(">f4"),
        "b": grid.astype(ml_dtypes.bfloat16),
    }
    write([row], tmp_path)
    found = Records(tmp_path)[0]
    np.testing.assert_equal(found, {"tf": grid, "t": grid.T, "big": grid, "b": grid})
    assert [found[name].dtype.name for name in row] == ["float64", "float64", "float32", "bfloat16"]


def test_float16_halves_the_disk_and_refuses_what_it_cannot_hold(tmp_path):
    spectrogram = np.random.default_rng(0).normal(size=(513, 128)).astype(np.float32)
    write([{"x": spectrogram}], tmp_path, float16=True)
    assert sum(map(len, contents(tmp_path / "Split-train").values())) < 0.51 * spectrogram.nbytes
    expected = spectrogram.astype(np.float16).astype(np.float32)
    np.testing.assert_array_equal(Records(tmp_path)[0]["x"], expected, strict=True)
    with pytest.raises(tfx_audio.CorpusError, match="65,504"):
        write([{"x": spectrogram * 1e6}], tmp_path, split="loud", float16=True)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"y": 1}, "Row 1, it differs from row 0 in 'x', 'y'"),
        ({"x": np.zeros(2, np.int16)}, "Row 1, key 'x': it is int16"),
        ({"x": np.zeros((2, 2))}, "one number of axes"),
        ({"x": None}, "NoneType"),
        ({"x": [[1], [1, 2]]}, "differ in length"),
        ((1, 2), "is a tuple"),
        ({"x": np.zeros(3 << 20)}, "raise max_record_bytes"),
    ],
)
def test_a_bad_row_is_named_and_leaves_nothing(tmp_path, second, message):
    with pytest.raises(tfx_audio.CorpusError, match=message):
        write([{"x": np.zeros(2)}, second], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_splits_are_added_one_at_a_time_and_never_replaced_unasked(tmp_path):
    def failing():
        yield {"n": 9}
        raise KeyError("mine")

    write([{"n": 1}], tmp_path)
    before = contents(tmp_path)
    for options in ({"split": "eval"}, {"overwrite": True}):
        with pytest.raises(KeyError, match="mine"):
            write(failing(), tmp_path, **options)
        assert contents(tmp_path) == before
    with pytest.raises(tfx_audio.DatasetError, match="already has a split 'train'"):
        write([{"n": 2}], tmp_path)
    write([{"n": 3}], tmp_path, split="eval")
    summary = write([{"n": 4}, {"n": 5}], tmp_path, overwrite=True)
    assert {name: list(Records(tmp_path, split=name)) for name in summary.splits} == {
        "train": [{"n": 4}, {"n": 5}],
        "eval": [{"n": 3}],
    }


def test_other_folders_and_empty_input_are_refused(tmp_path):
    put(tmp_path / "a/thesis.tex", "mine")
    with pytest.raises(tfx_audio.DatasetError, match=r"thesis\.tex"):
        write([{"n": 1}], tmp_path / "a")
    with pytest.raises(tfx_audio.CorpusError, match="no rows"):
        write(iter(()), tmp_path / "b")
    with pytest.raises(tfx_audio.OptionError, match="cannot name a split"):
        write([{"n": 1}], tmp_path / "b", split="../up")
