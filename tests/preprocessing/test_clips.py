import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import encoded, tone
from tfx_audio import features, preprocessing

# Shorter than a window, exactly one, and long enough to take several steps.
CLIPS = [tone(n, seed=n) for n in (7, 400, 500_123, 999)]


def inputs(rate=16_000):
    columns = {
        "audio": [c.tobytes() for c in CLIPS],
        "num_samples": list(map(len, CLIPS)),
        "sample_rate": [rate] * 4,
    }
    return {
        name: tf.constant(v, None if name == "audio" else tf.int64)[:, None]
        for name, v in columns.items()
    }


@pytest.mark.parametrize("name", ["log_mel", "mfcc", "frame"])
def test_clips_of_any_length_equal_the_plain_function(name):
    options = {"window": 400, "hop": 160}
    found = getattr(preprocessing, name)(preprocessing.decode(inputs()), **options)
    for n, clip in enumerate(CLIPS):
        padded = np.pad(clip / np.float32(32768), (0, max(0, 400 - len(clip))))
        np.testing.assert_allclose(found[n], getattr(features, name)(padded, **options), atol=1e-3)


def test_sparse_columns_floats_and_channels_are_decoded():
    stereo = np.array([[0.5, 0.25], [-1, 0]], np.float32)
    record = {"audio": [stereo.tobytes()], "num_samples": np.int64([2]), "channels": np.int64([2])}
    sparse = {
        name: tf.RaggedTensor.from_tensor(tf.constant(v)[:, None]).to_sparse()
        for name, v in record.items()
    }
    assert preprocessing.decode(sparse).to_list() == [[0.375, -0.5]]
    assert preprocessing.audio_format(sparse)["is_pcm16"] == 0


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8"])
def test_written_integers_of_another_width_are_refused(dtype):
    record = {
        "audio": [np.ones(2, dtype).tobytes()],
        "audio__dtype": [dtype],
        "audio__shape": np.int64([2]),
    }
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{dtype}.*Write it as int16"):
        preprocessing.decode({name: tf.constant(value) for name, value in record.items()})


def test_another_sample_rate_is_an_error():
    with pytest.raises(tf.errors.InvalidArgumentError, match="expects audio at 16000 Hz"):
        preprocessing.decode(inputs(8000))


def test_flac_that_reaches_the_graph_is_an_error_that_says_why():
    flac = tf.constant([[encoded(clip, format="FLAC")] for clip in CLIPS])
    with pytest.raises(tf.errors.InvalidArgumentError, match="The records hold FLAC"):
        preprocessing.decode(inputs() | {"audio": flac})
