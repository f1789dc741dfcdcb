"""Real processes, really killed. Faults are put in through a sitecustomize module."""

import os
import resource
import signal
import subprocess
import time

import pytest

import tfx_audio
from tests.helpers import COMMAND, MANY_BUNDLES, Ingested, command, contents, put, save, tone
from tfx_audio.records.layout import Dataset

FLAGS = ["--shard-bytes", "100KiB", "--splits", "train=2,eval=1"]
FAULT = """
import ctypes, os, pathlib, time, soundfile
original, opened = soundfile.SoundFile.__init__, []
def faulty(self, file, *arguments, **options):
    name = os.path.basename(os.readlink(f"/proc/self/fd/{{file}}"))
    opened.append(name)
    {}
    original(self, file, *arguments, **options)
soundfile.SoundFile.__init__ = faulty
"""


def fault(tmp_path, line):
    put(tmp_path / "site/sitecustomize.py", FAULT.format(line))
    return {"PYTHONPATH": str(tmp_path / "site")}


@pytest.mark.parametrize("beam_args", [[], ["--direct_running_mode=multi_processing"]])
def test_workers_and_memory_do_not_change_the_bytes(bundled, clean, tmp_path, beam_args):
    tfx_audio.ingest(
        bundled, tmp_path, workers=2, memory="1MiB", beam_args=beam_args, **MANY_BUNDLES
    )
    assert contents(tmp_path) == clean


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT])
def test_the_same_command_finishes_an_interrupted_job(bundled, clean, tmp_path, blow):
    out, stalled = tmp_path / "out", tmp_path / "stalled"
    env = fault(
        tmp_path, f"if len(opened) == 12: pathlib.Path({str(stalled)!r}).touch(); time.sleep(99)"
    )
    arguments = ["ingest", bundled, out, *FLAGS, "--workers", "1"]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        env=os.environ | env,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not stalled.exists():
            assert process.poll() is None
            time.sleep(0.05)
        assert "Another run is writing" in command(*arguments, status=1).stderr
        process.send_signal(blow)
    assert process.returncode == (130 if blow == signal.SIGINT else -blow)
    assert os.listdir(out) == [".staging"]
    finished = {path.name: path.stat().st_mtime_ns for path in out.glob(".staging/Split-train/*")}
    assert finished
    assert (
        "unfinished dataset made with other options"
        in command("ingest", bundled, out, status=1).stderr
    )
    command(*arguments)
    assert contents(out) == clean
    assert finished == {name: (out / "Split-train" / name).stat().st_mtime_ns for name in finished}


def test_a_write_that_runs_out_of_room_is_explained_and_resumed(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    save(tmp_path / "in/long.wav", tone(50_000))
    arguments = ["ingest", tmp_path / "in", tmp_path / "out"]
    assert "The disk is full" in command(*arguments, status=1, preexec_fn=limit).stderr
    command(*arguments)
    assert tfx_audio.Records(tmp_path / "out")[0]["num_samples"] == 50_000


@pytest.mark.parametrize(
    ("cause", "harm"),
    [("crash", "ctypes.string_at(0)"), ("crash", "1 / 0"), ("hang", "time.sleep(99)")],
)
def test_a_decoder_that_crashes_or_hangs_gets_its_file_named(bundled, tmp_path, cause, harm):
    env = fault(tmp_path, f"if name == '7.wav': {harm}")
    command(
        "ingest",
        bundled,
        tmp_path / "out",
        *FLAGS,
        "--workers",
        "2",
        "--decode-timeout",
        "2",
        env=env,
    )
    found = Ingested(tfx_audio.Summary.of(Dataset.open(tmp_path / "out")))
    assert (len(found.rows), found.causes) == (23, {"a/empty.wav": "empty", "b/7.wav": cause})


def test_strict_stops_and_a_mended_corpus_may_follow(tmp_path):
    save(tmp_path / "in/a.wav")
    put(tmp_path / "in/b.wav", save(tmp_path / "in/b.wav").read_bytes()[:999])
    with pytest.raises(
        tfx_audio.CorpusError, match=r"^b\.wav: the header promises 3,200 bytes.*--strict"
    ):
        tfx_audio.ingest(tmp_path / "in", tmp_path / "out", strict=True)
    save(tmp_path / "in/b.wav")
    assert (
        tfx_audio.ingest(tmp_path / "in", tmp_path / "out", strict=True).splits["train"]["records"]
        == 2
    )


def test_an_output_is_never_overwritten_unasked(tmp_path):
    source, out = save(tmp_path / "in/a.wav").parent, tmp_path / "in/out"
    put(out / "thesis.tex", "mine")
    with pytest.raises(tfx_audio.DatasetError, match=r"thesis\.tex"):
        tfx_audio.ingest(source, out)
    summary = tfx_audio.ingest(source, out, overwrite=True)
    before = contents(out)
    assert before["thesis.tex"] == b"mine"
    assert tfx_audio.ingest(source, out, workers=5) == summary
    with pytest.raises(tfx_audio.DatasetError, match="sample_rate was 16000, not 8000"):
        tfx_audio.ingest(source, out, sample_rate=8000)
    save(source / "b.wav")
    with pytest.raises(tfx_audio.DatasetError, match="from other inputs"):
        tfx_audio.ingest(source, out)
    assert contents(out) == before
