"""The recipe in serving/, started on loopback and called over HTTP."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import tfx_audio
from tests.cluster.engines import free_port, wait_until
from tests.helpers import MODEL_2, ROOT, save, tone


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    ports = {f"MLSERVER_{name}_PORT": str(free_port()) for name in ("HTTP", "GRPC", "METRICS")}
    env = os.environ | ports | {"MLSERVER_MODEL_URI": str(MODEL_2), "OTEL_SDK_DISABLED": "true"}
    start = [Path(sys.executable).with_name("mlserver"), "start", ROOT / "serving"]
    url = f"http://127.0.0.1:{ports['MLSERVER_HTTP_PORT']}/v2/models/audio"
    with (
        subprocess.Popen(start, env=env, cwd=tmp_path_factory.mktemp("server")) as server,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):

        def is_ready():
            assert server.poll() is None
            try:
                return client.get("/ready").is_success
            except httpx.TransportError:
                return False

        try:
            wait_until(is_ready)
            yield client
        finally:
            server.kill()


def request(samples, rate):
    return {
        "inputs": [
            {"name": "waveform", "shape": [len(samples)], "datatype": "FP32", "data": samples},
            {"name": "sample_rate", "shape": [1], "datatype": "INT32", "data": [rate]},
        ]
    }


def test_the_client_gets_the_result_of_a_direct_call(client, tmp_path):
    model, url = tfx_audio.load_model(MODEL_2), f"http://127.0.0.1:{client.base_url.port}"
    for hertz, label in ((300, "low"), (3000, "high")):
        path = save(tmp_path / "a.wav", tone(4000, hertz, 8000), 8000)
        said = subprocess.check_output([sys.executable, ROOT / "serving/client.py", path, url])
        score = pytest.approx(model.predict(path).score, abs=1e-4)
        assert json.loads(said) == {"label": label, "score": score}


def test_a_bad_request_is_told_why(client):
    refused = client.post("/infer", json=request([], 8000))
    assert (refused.status_code, "audio: " in refused.json()["error"]) == (400, True)


def test_the_client_names_a_missing_file_and_a_missing_server(tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    for path, cause in (
        (tmp_path / "b.wav", "no such file"),
        (save(tmp_path / "a.wav"), "No server"),
    ):
        start = [sys.executable, ROOT / "serving/client.py", path, url]
        done = subprocess.run(start, capture_output=True, text=True)
        (line,) = done.stderr.splitlines()
        assert (done.returncode, cause in line) == (1, True)
