"""Sends a recording to the server, and prints its result.

python serving/client.py FILE [URL]
"""

import json
import sys
import urllib.error
import urllib.request

import tfx_audio


def predict(path: str, url: str = "http://127.0.0.1:8080") -> str:
    samples, rate = tfx_audio.read_audio(path)
    inputs = [
        {"name": "waveform", "datatype": "FP32", "shape": samples.shape, "data": samples.tolist()},
        {"name": "sample_rate", "datatype": "INT32", "shape": [1], "data": [rate]},
    ]
    body, headers = json.dumps({"inputs": inputs}).encode(), {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/v2/models/audio/infer", body, headers)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["outputs"][0]["data"][0]


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    try:
        print(predict(*sys.argv[1:]))
    except tfx_audio.Error as error:
        sys.exit(str(error))
    except urllib.error.HTTPError as error:
        sys.exit(f"The server refused {sys.argv[1]}: {error.read()!r}")
    except urllib.error.URLError as error:
        sys.exit(f"No server answers ({error.reason}). Start it, or give its URL after the file.")
