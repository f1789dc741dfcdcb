import base64
import io
import re

import numpy as np
import pytest
import soundfile
from IPython.core.interactiveshell import InteractiveShell

import tfx_audio
from tests.helpers import save, tone


@pytest.fixture
def shown():
    formatter = InteractiveShell.instance().display_formatter
    formatter.active_types = formatter.format_types
    yield lambda value: formatter.format(value)[0].get("text/html", "")
    InteractiveShell.clear_instance()


def players(page):
    sources = re.findall(r'<audio controls src="data:audio/wav;base64,(.*?)"', page)
    return [soundfile.read(io.BytesIO(base64.b64decode(s)), dtype="int16")[0] for s in sources]


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_records_and_a_record_have_players(shown, ingest, tmp_path, compression):
    for n in range(7):
        save(tmp_path / f"<i>/{n}.wav", tone(16_000 * 7, seed=n))
    records = tfx_audio.Records(ingest(tmp_path, compression=compression).path)
    page, record = shown(records), next(iter(records))
    assert [len(samples) for samples in players(page)] == [16_000 * 6] * 5
    assert ("6 s of 7.0" in page, "7 records, of which" in page) == (True, True)
    assert type(record) is dict
    np.testing.assert_allclose(players(shown(record)), [record["audio"] * 32768], atol=1)
    for text in (page, shown(record)):
        assert ("&lt;i&gt;" in text, "<i>" in text) == (True, False)


def test_other_values_are_shown_briefly_and_other_dicts_as_before(shown, tmp_path):
    tfx_audio.write([{"x": np.ones((513, 128), np.float32), "raw": bytes(10**6)}], tmp_path)
    page = shown(records := tfx_audio.Records(tmp_path))
    assert "float32 [513, 128]" in page
    assert len(page) < 1000
    assert not any(map(shown, [records[0], {}, {"audio": "a.wav", "sample_rate": 8000}]))
