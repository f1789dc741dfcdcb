import csv
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import tfx_audio
from tests.helpers import command, put, save, tone
from tfx_audio.ingestion import commit
from tfx_audio.inspection import report, survey
from tfx_audio.inspection.source import Source

LABEL = "<img src=x onerror=alert(1)>"
TEXT = '=HYPERLINK("x")</p><script>document.title="run"</script>'


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("corpus")
    clips = {
        "train/yes/ann_1": tone(seed=1),
        "train/yes/ann_twice": tone(seed=1),
        "train/yes/bo_leaked": tone(seed=2),
        "train/yes/bo_silent": np.zeros(1600),
        f"train/{LABEL}/bo_\x1b[2Jloud": np.sign(tone(3200)).astype(float),
        "eval/yes/cy_leaked": tone(seed=2),
        "eval/yes/ann_2": tone(seed=3),
    }
    for name, samples in clips.items():
        save(root / f"{name}.wav", samples)
    put(root / "train/yes/ann_1.txt", TEXT)
    put(root / "train/yes/x_empty.wav", b"")
    return root


def with_leak(corpus, ingest, **options):
    """The dataset keeps a copy in two splits, as one of an earlier release may."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(commit.Output, "_without_copies", lambda _, made, markers: made)
        return ingest(corpus, name_pattern="{speaker}_{}", **options).path


@pytest.fixture(scope="module")
def dataset(corpus, ingest):
    return with_leak(corpus, ingest)


def surveyed(path):
    with survey.Survey(Source(path)) as opened:
        return opened.to_json()


def test_json_counts_and_warns_by_name(dataset):
    found = json.loads(command("inspect", dataset, "--json").stdout)
    assert found["splits"]["eval"] == {
        "records": 2,
        "seconds": 0.2,
        "speakers": 2,
        "distinct_labels": 1,
        "labels": {"yes": 2},
    }
    assert (found["rejected"], found["codecs"], found["source_sample_rates"]) == (
        1,
        {"pcm_16": 7},
        {"16000": 7},
    )
    assert (found["durations"]["max"], sum(found["durations"]["histogram"])) == (
        pytest.approx(0.2),
        7,
    )
    named = {
        w["kind"]: sorted(re.search(r"(\w+)\.wav", i)[1] for i in w["ids"])
        for w in found["warnings"]
    }
    del named["no-text"]
    assert named == {
        "leak": ["bo_leaked", "cy_leaked"],
        "speaker-leak": ["ann_1", "ann_2", "ann_twice"],
        "duplicate": ["ann_1", "ann_twice"],
        "silence": ["bo_silent"],
        "clipping": ["2Jloud"],
        "missing-label": ["2Jloud"],
    }
    assert any("more than one split (eval, train)" in w["message"] for w in found["warnings"])


def test_users_text_stays_text_in_the_terminal_and_a_spreadsheet(dataset, tmp_path):
    said = command("inspect", dataset, "--csv", tmp_path / "a.csv").stdout
    assert "\x1b" not in said
    assert r"bo_\x1b[2Jloud" in said
    with open(tmp_path / "a.csv", encoding="utf-8-sig") as file:
        assert sorted(row["text"] for row in csv.DictReader(file)) == [""] * 6 + ["'" + TEXT]


def test_every_label_and_tag_is_counted(tmp_path):
    rows = ({"audio": np.zeros(9), "labels": [f"a{n}", "all"]} for n in range(1250))
    tfx_audio.write(rows, tmp_path)
    said = command("inspect", tmp_path).stdout
    assert "1,251 labels" in said
    assert "all (1,250)" in said


def test_no_audio_is_read(dataset, tmp_path):
    copy = shutil.copytree(dataset, tmp_path / "copy")
    for shard in copy.glob("Split-*/*"):
        put(shard, shard.read_bytes()[:-1000])
    assert surveyed(copy)["warnings"] == surveyed(dataset)["warnings"]


def test_gzip_bare_artifacts_and_written_rows_are_inspected(corpus, dataset, ingest, tmp_path):
    packed = with_leak(corpus, ingest, compression="gzip")
    assert surveyed(packed)["warnings"] == surveyed(dataset)["warnings"]
    os.remove(packed / "dataset.json")
    assert surveyed(packed)["labels"] == surveyed(dataset)["labels"]
    tfx_audio.write(
        [{"audio": tone(), "x": np.ones(3), "label": 4, "sample_rate": 8000}], tmp_path / "rows"
    )
    said = command("inspect", tmp_path / "rows", "--html", tmp_path / "rows.html").stdout
    assert "1 record, 0.2 s" in said
    assert (tmp_path / "rows.html").read_text().count("<audio") == 1


def test_notebook_displays_escape_users_text(corpus, ingest, tmp_path):
    shown = ingest(corpus).summary._repr_html_()
    assert "&lt;img" in shown
    assert "<img" not in shown
    tfx_audio.write([{LABEL: 1}], tmp_path)
    assert "<img" not in tfx_audio.Records(tmp_path)._repr_html_()


PROBE = """<iframe src="page.html"></iframe><pre></pre><script>
onload = async () => {
  const page = frames[0].document, players = [...page.querySelectorAll("audio")];
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title, text: page.body.innerText, scripts: page.scripts.length,
    requests: frames[0].performance.getEntriesByType("resource").length,
    widths: [...page.images].map(image => image.naturalWidth),
    seconds: players.map(player => player.duration),
  });
}</script>"""


def test_the_page_works_in_a_browser_and_asks_for_nothing(dataset, tmp_path):
    browser = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if not browser:
        pytest.skip("Chromium is not installed")
    with survey.Survey(Source(dataset)) as opened:
        put(tmp_path / "page.html", report.page(opened, opened.to_json()))
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}/profile"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    dom = subprocess.check_output(
        [browser, *flags, put(tmp_path / "probe.html", PROBE).as_uri()], text=True, timeout=120
    )
    seen = json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", dom, re.DOTALL)[1]))
    assert (seen["title"], seen["scripts"], seen["requests"]) == (str(dataset), 0, 0)
    assert LABEL in seen["text"]
    assert seen["widths"] == [240] * 4
    assert sorted(seen["seconds"]) == pytest.approx([0.1, 0.1, 0.1, 0.2])
