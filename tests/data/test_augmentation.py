import numpy as np
import pytest
import soxr
import tensorflow as tf

import tfx_audio
from tfx_audio import Records, data, features
from tfx_audio.features import filtering

LENGTHS = np.array([8000, 3001, 500, 6000] * 4)
INSIDE = np.arange(8000) < LENGTHS[:, None]


def sine(hertz, count=8000):
    return (0.5 * np.sin(2 * np.pi * hertz / 16_000 * np.arange(1, count + 1))).astype(np.float32)


BATCH = sine(441) * INSIDE


def written(path, clips, rate=16_000):
    tfx_audio.write(({"audio": clip, "sample_rate": rate, "label": "a"} for clip in clips), path)
    return path


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return written(tmp_path_factory.mktemp("clips"), (sine(441, n) for n in LENGTHS))


def snr(noisy):
    return 20 * np.log10(np.linalg.norm(BATCH, axis=1) / np.linalg.norm(noisy - BATCH, axis=1))


def test_noise_has_its_ratio_on_a_padded_batch(stored):
    ten = {"min_snr_db": 10, "max_snr_db": 10}
    for augment in (
        lambda audio, seed: features.mix_noise(audio, seed=seed, **ten),
        [features.AddNoise(**ten)],
        features.AddNoise(sine(50, 999), **ten),
    ):
        noisy = data.first(data.from_records(stored, augment=augment))["audio"].numpy()
        np.testing.assert_allclose(snr(noisy), 10, atol=0.01)
        assert not noisy[~INSIDE].any()


def test_noise_is_drawn_from_all_of_another_dataset(stored, tmp_path):
    noises = Records(written(tmp_path, [sine(1000, 160), sine(3000, 50_000), sine(5000)]))
    step = features.AddNoise(noises.select([0, 1]), min_snr_db=3, max_snr_db=3)
    noisy = data.first(data.from_records(stored, augment=[step]))["audio"].numpy()
    np.testing.assert_allclose(snr(noisy), 3, atol=0.01)
    assert set(2 * np.abs(np.fft.rfft(noisy - BATCH)).argmax(1)) == {1000, 3000}
    for options, message in (
        ({"memory": "1MiB"}, "the longest sound that augment draws from"),
        ({"reader": "tensorflow"}, "cannot draw from a dataset"),
    ):
        with pytest.raises(tfx_audio.OptionError, match=message):
            data.from_records(stored, augment=[step], **options)


def test_sounds_at_another_rate_are_refused(stored, tmp_path):
    with pytest.raises(tfx_audio.OptionError, match="Ingest it with sample_rate=16000"):
        data.from_records(stored, augment=[features.AddNoise(written(tmp_path, [sine(9)], 8000))])


@pytest.mark.parametrize("speed", [0.5, 0.93, 1.1, 2.0])
def test_a_change_of_speed_agrees_with_a_resampler(speed):
    step = features.SpeedChange(min_speed=speed, max_speed=speed)
    audio, lengths = step(BATCH + sine(2000) * INSIDE, LENGTHS, 0)
    np.testing.assert_array_equal(lengths, np.ceil(np.round(LENGTHS / speed, 6)))
    expected = soxr.resample(sine(441) + sine(2000), 16_000 * speed, 16_000)
    np.testing.assert_allclose(audio[0, 200:3800], expected[200:3800], atol=1e-3)
    assert audio.shape[1] == max(lengths)
    assert not audio[2, lengths[2] :].numpy().any()


def test_speeding_up_does_not_alias():
    audio, _ = features.SpeedChange(min_speed=1.2, max_speed=1.2)([sine(7600)], [8000], 0)
    assert np.abs(audio[0, 100:-100]).max() < 1e-3


@pytest.mark.parametrize(
    ("length", "taps"), [(1, 9), (256, 256), (257, 256), (3000, 257), (300, 900), (5000, 1)]
)
def test_convolution_in_blocks_has_no_seam(length, taps):
    clip, response = np.split(np.random.default_rng(0).normal(size=length + taps), [length])
    found = filtering.convolved(*(tf.constant(x, tf.float32) for x in (clip, response)))
    np.testing.assert_allclose(found, np.convolve(clip, response)[:length], atol=1e-4)


def test_reverberation_convolves_from_the_direct_sound_and_keeps_the_level(tmp_path):
    response = np.float32([0, 0.01, 1, 0, 0.5, -0.2])
    expected = np.convolve(sine(441, 3001), response[2:])[:3001]
    expected *= np.linalg.norm(BATCH[1]) / np.linalg.norm(expected)
    for responses in (response, written(tmp_path, [response])):
        audio, _ = features.Reverberate(responses)(BATCH, LENGTHS, 0)
        np.testing.assert_allclose(audio[1], np.pad(expected, (0, 4999)), atol=1e-4)


def test_a_made_up_room_fades_in_its_time():
    step = features.Reverberate(min_seconds=0.4, max_seconds=0.4)
    echo = step(np.eye(1, 8000, dtype=np.float32), [8000], 0)[0][0].numpy()
    fade = 20 * np.log10(np.std(echo[1:801]) / np.std(echo[3201:4001]))
    assert fade == pytest.approx(30, abs=1.5)


STEPS = {
    "gain": features.RandomGain,
    "shift": lambda **p: features.TimeShift(2000, **p),
    "speed": lambda **p: features.SpeedChange(min_speed=0.7, max_speed=0.99, **p),
    "noise": features.AddNoise,
    "room": features.Reverberate,
    "own": lambda **p: features.Apply(
        lambda x, n, seed: (x + tf.cast(seed[0] % 97 + 1, tf.float32), n - 1), **p
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_follows_its_seed_and_its_probability(name):
    def changed(probability, seed=0):
        audio, lengths = STEPS[name](probability=probability)(BATCH, LENGTHS, seed)
        assert not audio.numpy()[np.arange(audio.shape[1]) >= lengths[:, None]].any()
        return audio.numpy()[:, :8000]

    assert np.array_equal(changed(1), changed(1))
    assert not np.array_equal(changed(1), changed(1, seed=1))
    assert np.array_equal(changed(0), BATCH)
    assert 3 < (changed(0.5) != BATCH).any(1).sum() < 13


def test_each_step_of_a_list_has_its_own_seed_and_sees_true_lengths(stored):
    def noted(audio, lengths, seed):
        return tf.ones_like(audio) * tf.cast(lengths, tf.float32)[:, None], lengths

    steps = [features.SpeedChange(min_speed=0.5, max_speed=0.5), noted]
    batch = data.first(data.from_records(stored, augment=steps))
    np.testing.assert_array_equal([batch["audio"][:, 0], batch["num_samples"]], [2 * LENGTHS] * 2)
    twice = data.first(data.from_records(stored, augment=[features.RandomGain()] * 2))["audio"]
    once = data.first(data.from_records(stored, augment=[features.RandomGain()]))["audio"]
    assert not np.allclose(twice[:, 0] / once[:, 0], once[:, 0] / BATCH[:, 0])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, seed: x[:, ::2], -(-LENGTHS // 2)),
        (lambda x, seed: x[:, :1000], np.minimum(LENGTHS, 1000)),
        (lambda x, seed: tf.repeat(x, 2, axis=1), 2 * LENGTHS),
        (lambda x, seed, pad=300: tf.pad(x, [[0, 0], [pad, pad]]), LENGTHS + 300),
    ],
)
def test_lengths_are_true_after_a_function_of_audio_and_a_seed(tmp_path, function, expected):
    # Each clip ends in silence, which is still part of it.
    written(tmp_path, (np.pad(sine(441, n - 99), (0, 99)) for n in LENGTHS))
    for augment in (function, [function]):
        batch = data.first(data.from_records(tmp_path, augment=augment, features="log_mel"))
        np.testing.assert_array_equal(batch["num_samples"], expected)
        np.testing.assert_array_equal(batch["num_frames"], 1 + np.maximum(expected - 400, 0) // 160)


def test_a_fixed_shape_survives_every_step(stored):
    sometimes = [make(probability=0.5) for make in STEPS.values()]
    dataset = data.from_records(
        stored, label="label", crop=4000, pad_to=4000, batch_size=8, drop_remainder=True,
        features="log_mel", shuffle=True,
        augment=[*sometimes, features.Mixup(), features.SpecAugment()],
    )  # fmt: skip
    assert [spec.shape for spec in dataset.element_spec] == [(8, 23, 64), (8, 1)]
    assert np.isfinite(data.first(dataset)[0]).all()


def test_spec_augment_keeps_to_the_true_frames(stored):
    plain = data.first(data.from_records(stored, features="log_mel"))
    dataset = data.from_records(stored, features="log_mel", augment=[features.SpecAugment()])
    first, second = (data.first(dataset)["features"].numpy() for _ in range(2))
    assert not np.array_equal(first, second)
    for old, new, frames in zip(plain["features"].numpy(), first, plain["num_frames"], strict=True):
        assert np.array_equal(old[frames:], new[frames:])
        np.testing.assert_allclose(new[old != new], old[:frames].mean(), rtol=1e-4)


def test_int32_audio_is_scaled_and_int64_is_refused(tmp_path):
    for dtype in ("int32", "int64"):
        written(tmp_path / dtype, [(sine(441) * 2.0**31).astype(dtype)])
    found = data.first(data.from_records(tmp_path / "int32", features="log_mel"))["features"]
    assert np.max(found) == pytest.approx(np.max(features.log_mel(sine(441))), abs=0.01)
    with pytest.raises(tfx_audio.OptionError, match="int64, whose full scale is not clear"):
        data.from_records(tmp_path / "int64", features="log_mel")
