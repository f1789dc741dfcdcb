import csv
import json
import os
import resource
import subprocess
import sys

import pytest

import tfx_audio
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
        (["run", "in", "out[1]"], 2, "reads as a glob"),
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


@pytest.fixture(scope="module")
def long_names(tmp_path_factory):
    """A corpus and a dataset whose listings outgrow a scratch database's cache."""
    root = tmp_path_factory.mktemp("long")
    save(root / "in/a.wav")
    ids = [f"{n}{'x' * 100_000}" for n in range(150)]
    put(root / "in/metadata.csv", "audio,id\n" + "".join(f"a.wav,{id_}\n" for id_ in ids))
    tfx_audio.write(({"id": id_} for id_ in ids), root / "rows")
    return root


@pytest.mark.parametrize(
    "arguments",
    [
        ["ingest", "in", "out"],
        ["inspect", "rows"],
        ["export", "rows", "exported", "--format", "array-record"],
    ],
)
def test_a_full_disk_is_a_sentence(long_names, arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    said = command(*arguments, status=1, cwd=long_names, preexec_fn=limit).stderr
    assert "free some space" in said.lower()
    assert sorted(os.listdir(long_names)) == ["in", "rows"]


def test_folders_nested_too_deeply_are_a_sentence(tmp_path):
    deepest = tmp_path / "in"
    try:
        for _ in range(1100):
            deepest.mkdir()
            deepest /= "d"
        said = command("ingest", tmp_path / "in", tmp_path / "out", status=1).stderr
    finally:
        subprocess.run(["rm", "-r", tmp_path / "in"], check=True)
    assert "Move those out of the corpus" in said or "move it out of the corpus" in said


def test_a_nul_and_a_list_reach_the_csv(tmp_path):
    tfx_audio.write([{"label": "a\0b", "labels": ["é", "=1"]}], tmp_path / "rows")
    command("inspect", tmp_path / "rows", "--csv", tmp_path / "a.csv")
    with open(tmp_path / "a.csv", encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert (row["label"], json.loads(row["labels"])) == (r"a\x00b", ["é", "=1"])
