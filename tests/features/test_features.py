import librosa
import numpy as np
import pytest
import tensorflow as tf

import tfx_audio
from tests.helpers import tone
from tfx_audio import features
from tfx_audio.features import pcm

WAVE = tone(8000) / np.float32(32768)
BATCH = np.stack([WAVE] * 6)


@pytest.mark.parametrize(
    ("rate", "window", "hop", "mels"), [(16_000, 400, 160, 64), (8000, 201, 77, 40)]
)
def test_log_mel_and_mfcc_match_librosa(rate, window, hop, mels):
    power = librosa.feature.melspectrogram(
        y=WAVE, sr=rate, n_fft=window, hop_length=hop, n_mels=mels, center=False
    )
    decibels = librosa.power_to_db(power, top_db=None)
    options = {"sample_rate": rate, "window": window, "hop": hop, "mels": mels}
    np.testing.assert_allclose(features.log_mel(WAVE, **options), decibels.T, atol=0.01)
    np.testing.assert_allclose(
        features.mfcc(BATCH, **options)[3], librosa.feature.mfcc(S=decibels).T, atol=0.01
    )


def test_int16_is_scaled_and_a_short_clip_gives_one_frame():
    np.testing.assert_array_equal(features.log_mel(tone(8000)), features.log_mel(WAVE))
    np.testing.assert_allclose(features.log_mel(np.zeros(5)), np.full((1, 64), -100), atol=1e-4)


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("length", [5, 400, 559, 560, 1520, 1680, 8000])
def test_a_batch_in_a_graph_equals_its_clips_alone(length, jit_compile):
    batch = np.random.default_rng(0).normal(size=(2, 3, length)).astype(np.float32)
    spec = tf.TensorSpec([None, 3, None])
    found = tf.function(features.log_mel, [spec], jit_compile=jit_compile)(batch)
    alone = [[features.log_mel(clip) for clip in row] for row in batch]
    np.testing.assert_allclose(found, alone, atol=1e-3)


def test_log_mel_of_any_batch_converts_for_a_phone():
    module = tf.Module()
    module.call = tf.function(
        lambda x: features.log_mel(x, window=512), [tf.TensorSpec([None, 8000])]
    )
    traced = module.call.get_concrete_function()
    assert traced.output_shapes.as_list() == [None, 47, 64]
    converted = tf.lite.TFLiteConverter.from_concrete_functions([traced], module).convert()
    found = tf.lite.Interpreter(model_content=converted).get_signature_runner()(x=BATCH)
    np.testing.assert_allclose(*found.values(), features.log_mel(BATCH, window=512), atol=0.05)


def test_frame_gives_float32_windows():
    windows = features.frame(np.arange(5.0), window=3, hop=2, pad_end=True)
    assert (windows.dtype, windows.numpy().tolist()) == (
        tf.float32,
        [[0, 1, 2], [2, 3, 4], [4, 0, 0]],
    )
    with pytest.raises(tfx_audio.OptionError, match="hop is 0"):
        features.frame(WAVE, window=3, hop=0)


@pytest.mark.parametrize("count", [0, 1, 2, 3000])
@pytest.mark.parametrize("pcm16", [True, False])
def test_stored_bytes_are_made_and_read_in_the_graph(count, pcm16):
    stored = pcm.encode(tf.constant(WAVE[:count]), pcm16=pcm16)
    assert stored.numpy() == (tone(8000) if pcm16 else WAVE)[:count].tobytes()
    np.testing.assert_array_equal(pcm.decode(stored, count), WAVE[:count])


@pytest.mark.parametrize(
    "augment",
    [
        features.random_gain,
        features.mix_noise,
        lambda x, seed: features.mix_noise(x, tone(999, 50), seed=seed),
        lambda x, seed: features.time_shift(x, seed=seed, max_shift=500),
        lambda x, seed: features.spec_augment(features.log_mel(x), seed=seed),
    ],
)
def test_augmentation_follows_its_seed_and_differs_by_clip(augment):
    result = augment(BATCH, seed=1)
    traced = tf.function(
        lambda x, seed: augment(x, seed=seed),
        [tf.TensorSpec([None, None]), tf.TensorSpec([2], tf.int64)],
    )
    np.testing.assert_allclose(traced(BATCH, [1, 1]), result, atol=1e-3)
    assert not np.allclose(augment(BATCH, seed=2), result)
    assert not np.allclose(result[0], result[1])
    assert augment(WAVE, seed=1).shape == result.shape[1:]


def test_each_augmentation_does_what_it_says():
    np.testing.assert_allclose(
        features.random_gain(WAVE, seed=0, min_db=20, max_db=20), 10 * WAVE, rtol=1e-5
    )
    padded = np.pad(WAVE, (0, 99))
    added = (
        features.mix_noise(padded, seed=0, min_snr_db=20, max_snr_db=20, num_samples=8000) - padded
    )
    assert np.linalg.norm(added) == pytest.approx(np.linalg.norm(WAVE) / 10, rel=1e-3)
    assert not np.any(added[8000:])
    ramp = np.arange(1.0, 10)
    shifts = {tuple(features.time_shift(ramp, seed=n, max_shift=1).numpy()) for n in range(20)}
    assert shifts == {(0, *ramp[:-1]), tuple(ramp), (*ramp[1:], 0)}
    hidden = (
        features.spec_augment(
            np.ones((50, 100, 40)), seed=0, time_masks=1, band_masks=0, value=0
        ).numpy()
        == 0
    )
    assert (hidden.all(2) == hidden.any(2)).all()
    assert 15 < hidden.all(2).sum(1).max() <= 20
