import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfx_audio
from tests.helpers import tone
from tfx_audio import features

BATCH = np.stack([tone(4000, 300 + 500 * n, seed=n) for n in range(4)]) / np.float32(32768)
PAIRS = [(features.LogMel, features.log_mel), (features.MFCC, features.mfcc)]


def model_of(layer):
    return keras.Sequential([keras.Input([None]), layer])


@pytest.mark.parametrize(("layer", "function"), PAIRS)
def test_a_layer_is_its_function_and_compiles_with_xla(layer, function):
    expected = function(BATCH, sample_rate=8000, mels=30)
    compiled = tf.function(lambda x: function(x, sample_rate=8000, mels=30), jit_compile=True)
    np.testing.assert_allclose(compiled(BATCH), expected, atol=0.01)
    made = layer(sample_rate=8000, mels=30)
    assert made(keras.Input([4000])).shape[1:] == expected.shape[1:]
    model = model_of(made)
    model.compile(jit_compile=True)
    np.testing.assert_allclose(model.predict(BATCH, verbose=0), expected, atol=0.01)
    np.testing.assert_allclose(
        model(BATCH[:, :50]), function(BATCH[:, :50], sample_rate=8000, mels=30)
    )


def test_a_model_trains_through_the_layer_in_mixed_precision():
    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    try:
        gain, mel = keras.layers.PReLU(shared_axes=[1], dtype="float32"), features.LogMel()
        pooled = keras.layers.GlobalAveragePooling1D()
        model = keras.Sequential([keras.Input([None]), gain, mel, pooled, keras.layers.Dense(1)])
    finally:
        keras.mixed_precision.set_global_policy("float32")
    model.compile("adam", "mse", jit_compile=True)
    model.fit(BATCH, np.ones(4), verbose=0)
    assert 0 < abs(float(gain.alpha[0])) < 1
    np.testing.assert_array_equal(mel(BATCH), features.log_mel(BATCH))


def test_a_saved_model_loads_in_a_new_process_and_exports(tmp_path):
    model = model_of(features.MFCC(coefficients=7, hop=100))
    model.save(tmp_path / "model.keras")
    np.save(tmp_path / "x.npy", BATCH)
    script = (
        "import keras, numpy as np, tfx_audio.features;"
        "np.save('y.npy', keras.saving.load_model('model.keras')(np.load('x.npy')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), model(BATCH))
    model.export(str(tmp_path / "served"))
    served = tf.saved_model.load(str(tmp_path / "served"))
    np.testing.assert_allclose(served.serve(BATCH), model(BATCH), atol=1e-3)


def test_wrong_options_fail_when_the_layer_is_made():
    with pytest.raises(tfx_audio.OptionError, match="half the sample rate"):
        features.LogMel(high_hz=9000)
