import json
import subprocess
import sys

import pytest

from tests.helpers import command, put, save


def test_ingest_prints_a_summary_or_json_on_standard_output(sounds, tmp_path):
    arguments = [
        "ingest",
        sounds,
        tmp_path,
        "--splits",
        "train=8,eval=2",
        "--sample-rate",
        "native",
    ]
    found = json.loads(command(*arguments, "--json", "--", "--direct_num_workers=1").stdout)
    assert (list(found["splits"]), found["rejected"]) == (["train", "eval"], 0)
    assert sum(split["seconds"] for split in found["splits"].values()) == pytest.approx(15.90625)
    done = command(*arguments)
    assert f"train  {found['splits']['train']['records']} records" in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["ingest", "nowhere", "out"], 1, "no such file or folder"),
        (["ingest", "in", "out", "--memory", "256"], 2, "give at least 1MiB"),
        (["ingest", "in", "out", "--splits", "train"], 2, "such as train=8,eval=2"),
        (["ingest", "in", "out", "--name-pattern", "{a"], 2, "name_pattern is"),
        (["ingest", "in", "out", "--payload-types", "96=mp3"], 2, "payload_types has 96=mp3"),
        (["ingest", "in/a.wav", "in/b.wav", "in/c.wav"], 2, "put it in quotes"),
        (["ingest", "in", "out", "--strict"], 1, "b.wav: the file is empty"),
        (["predict", "in", "in/a.wav"], 1, "holds no model"),
        (["inspect", "in"], 1, "is not a dataset"),
        (["run", "in", "in"], 1, "is not from an earlier run"),
        (["run", "in", "out[1]"], 2, "takes for a glob"),
        (["nonsense"], 2, "No such command"),
    ],
)
def test_a_failure_is_a_sentence_and_a_status(tmp_path, arguments, status, message):
    save(tmp_path / "in/a.wav")
    put(tmp_path / "in/b.wav", b"")
    done = command(*arguments, status=status, cwd=tmp_path)
    assert message in done.stderr
    assert done.stdout == ""


def test_help_imports_nothing_heavy():
    program = (
        "import sys, tfx_audio.cli.main; print({'numpy', 'rich', 'soundfile'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"set()\n"
