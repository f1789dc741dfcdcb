"""The extension's features against TensorFlow's, which a served model uses."""

import numpy as np
import pytest

import tfx_audio
from tfx_audio import data, features


@pytest.mark.parametrize("rate", [8000, 16_000, 22_050, 44_100, 48_000])
def test_speech_is_within_a_thousandth_of_a_decibel(real_data, tmp_path, each_path, rate):
    paths = sorted(real_data.glob("corpora/LibriSpeech/**/*.flac"))[:4]
    clips = [tfx_audio.read_audio(path)[0] for path in paths]
    # Played at each rate, so that no band is left empty by resampling.
    tfx_audio.write(({"audio": clip, "sample_rate": rate} for clip in clips), tmp_path)
    records = tfx_audio.Records(tmp_path)
    (plain,) = records.batches()
    expected = features.log_mel(plain["audio"], sample_rate=rate).numpy()
    error = np.abs(records.batches(features="log_mel")[0]["features"] - expected)
    # Further below a frame's loudest band, TensorFlow's own rounding is more than this.
    assert error[expected > expected.max(2, keepdims=True) - 60].max() < 0.001
    assert error.max() < 0.01 and np.mean(error > 0.001) < 1e-4
    expected = features.mfcc(plain["audio"], sample_rate=rate)
    np.testing.assert_allclose(records.batches(features="mfcc")[0]["features"], expected, atol=2e-3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"features": "log_mel", "feature_options": {"mels": 40, "hop": 100}},
        {"features": "mfcc", "crop": 4000, "random_crop": True, "pad_to": 4000},
        {"batch_seconds": 2, "shard": (1, 2), "drop_remainder": True},
    ],
)
def test_numpy_batches_are_those_of_from_records(sounds, ingest, each_path, options):
    records = tfx_audio.Records(ingest(sounds, read=False).path)
    options = options | {"batch_size": 5, "shuffle": True, "seed": 4}
    tensors = data.from_records(records, start_epoch=2, **options).as_numpy_iterator()
    for found, expected in zip(records.batches(epoch=2, **options), tensors, strict=True):
        assert found.keys() == expected.keys()
        for name, value in expected.items():
            if value.dtype == object:
                assert [text.encode() for text in found[name]] == list(value)
            else:
                np.testing.assert_allclose(found[name], value, atol=2e-3 * (name == "features"))
                assert found[name].dtype == value.dtype


def test_augmented_batches_get_the_same_features_from_the_extension(sounds, ingest, monkeypatch):
    path = ingest(sounds, read=False).path
    options = {"augment": [features.SpeedChange(), features.RandomGain()], "batch_size": 6}
    expected = [features.log_mel(b["audio"]) for b in data.from_records(path, **options)]
    monkeypatch.delattr("tensorflow.signal.rfft")
    batches = data.from_records(path, features="log_mel", **options)
    for batch, wanted in zip(batches, expected, strict=True):
        np.testing.assert_allclose(batch["features"], wanted, atol=0.02)
