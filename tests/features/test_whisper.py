import http.server
import threading

import ml_dtypes
import numpy as np
import pytest

import tfx_audio
from tests.checkpoints import save_whisper
from tests.helpers import command
from tfx_audio.features import whisper
from tfx_audio.features.whisper_checkpoint import Checkpoint


def test_a_frame_has_one_value_in_any_piece_that_starts_on_the_grid(tmp_path):
    checkpoint = Checkpoint.open(str(save_whisper(tmp_path, dtype=ml_dtypes.bfloat16)))
    encoder = whisper.Encoder(checkpoint, (0, 1), 2)
    samples = np.random.default_rng(0).normal(0, 0.1, 3 * whisper.CORE + 1).astype(np.float32)
    whole, later, core = encoder.encode(samples), encoder.encode(samples[whisper.CORE :]), 320
    assert whole.shape == (3 * core + 1, 192)
    np.testing.assert_allclose(whole[2 * core :], later[core:], atol=1e-5)
    assert encoder.encode(samples[:1]).shape == (1, 192)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", '{"model_type": "wav2vec2"}', "is a wav2vec2 model, not Whisper"),
        ("config.json", "<html>", "no readable config.json"),
        ("model.safetensors", "version https://git-lfs", "model.safetensors is damaged"),
    ],
)
def test_a_wrong_folder_is_named(tmp_path, name, content, message):
    (save_whisper(tmp_path) / name).write_text(content)
    with pytest.raises(tfx_audio.OptionError, match=message):
        Checkpoint.open(str(tmp_path))


def test_a_failed_download_is_one_sentence_before_any_work(sounds, tmp_path):
    # It answers every request with "not implemented".
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        flags = "--encoder", "openai/whisper-tiny"
        done = command("run", sounds, tmp_path / "out", *flags, status=2, env=hub)
        server.shutdown()
    (line,) = done.stderr.splitlines()
    assert "openai/whisper-tiny is not a folder and could not be downloaded" in line
    assert ". " not in line
    assert not (tmp_path / "out").exists()
