"""Sound is never stored, or predicted, as the silence or the noise that conversion made of it."""

import numpy as np
import pytest

import tfx_audio
from tests.helpers import MODEL_2, clips, pcm, save, tone, voice

FLOAT = {"subtype": "FLOAT"}
LOST = {
    "bat.wav": (tone(19_200, 40_000, 192_000), 192_000, {}, "--sample-rate 192000"),
    "faint.wav": (voice(0) * 1e-4, 16_000, {"subtype": "PCM_24"}, "--encoding float32"),
    "scaled.wav": (tone().astype(float), 16_000, FLOAT, "Divide them by 32,768"),
}


@pytest.fixture(scope="module")
def model():
    return tfx_audio.load_model(MODEL_2)


@pytest.mark.parametrize("name", LOST)
def test_it_stops_or_if_rare_is_rejected(tmp_path, ingest, model, name):
    samples, rate, options, fix = LOST[name]
    path = save(clips(tmp_path, "0.wav", "1.wav", "2.wav") / name, samples, rate, **options)
    with pytest.raises(tfx_audio.CorpusError, match=f"{name}: .*{fix}"):
        ingest(tmp_path)
    with pytest.raises(tfx_audio.DecodeError, match=fix):
        model.predict(path)
    clips(tmp_path, *(f"{n}.wav" for n in range(20)))
    assert ingest(tmp_path).causes == {name: "sound-lost"}
    kept = ingest(path, sample_rate="native", encoding="float32").rows[name]["audio"]
    np.testing.assert_allclose(kept, samples / (32768 if name == "bat.wav" else 1), atol=2e-7)


def test_channels_that_cancel_give_one_channel(tmp_path, ingest, model):
    path = save(tmp_path / "inverted.wav", np.stack([-tone(4000, 350) // 2, tone(4000, 350)], 1))
    np.testing.assert_array_equal(pcm(ingest(tmp_path).rows["inverted.wav"]), tone(4000, 350))
    assert model.predict(path).label == "low"
    late = np.pad(np.stack([tone(), -tone()], 1), [(300_000, 0), (0, 0)])
    with pytest.raises(tfx_audio.CorpusError, match="--channels 0"):
        ingest(save(tmp_path / "late.wav", late))


def test_ordinary_sound_and_silence_are_still_converted(tmp_path, ingest):
    noise = np.random.default_rng(0).normal(0, 3000, (48_000, 2)).astype(np.int16)
    save(tmp_path / "hiss.wav", noise, 48_000)
    save(tmp_path / "one-sided.wav", np.stack([tone(), 0 * tone()], 1))
    save(tmp_path / "bird.wav", tone(4800, 9000, 48_000) + tone(4800, 4000, 48_000) // 4, 48_000)
    save(tmp_path / "dither.wav", noise[:, 0] % 2, 48_000, subtype="PCM_24")
    save(tmp_path / "silence.ogg", np.zeros(4800), 48_000, subtype="OPUS")
    found = ingest(tmp_path)
    assert (len(found.rows), found.warnings["filtered-out"]["ids"]) == (5, ["bird.wav"])


def test_floats_over_full_scale_are_kept_as_floats(tmp_path, ingest):
    path = save(tmp_path / "loud.wav", loud := (voice(0) * 8).astype(np.float32), **FLOAT)
    assert loud.max() > 2
    np.testing.assert_array_equal(ingest(path, encoding="float32").rows["loud.wav"]["audio"], loud)
    np.testing.assert_array_equal(tfx_audio.read_audio(path)[0], loud)


def test_digital_silence_has_no_label(tmp_path, model):
    found = model.predict([save(tmp_path / "a.wav", np.zeros(4000)), (tone(4000, 350), 16_000)])
    assert [(each.label, each.score > 0) for each in found] == [(None, False), ("low", True)]
