"""Times and channels in tables, checked against the files."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfx_audio
from tests.helpers import clips, encoded, put, save, tone

SPANS = [("a.wav", 0, 1, "x"), ("a.wav", 1, 2.5, "y")]


@pytest.fixture
def root(tmp_path):
    """Its recording is at 8 kHz, so that samples of the file are not those of a record."""
    return save(tmp_path / "a.wav", tone(24_000), 8000).parent


@pytest.mark.parametrize(
    ("header", "first", "second", "options"),
    [
        ("start_sec,end_sec", "0,1", "1,2.5", {}),
        ("Segment Start,Segment End", "0,1", '1,"2,5"', {}),
        ("from,to", "0:00,0:01", "0:01,0:02.5", {}),
        ("onset_s,offset_s", "0,1", "1,2.5", {}),
        ("Start (ms),End (ms)", "0,1000", "1000,2500", {}),
        ("offset_ms,duration_ms", "0,1000", "1000,1500", {}),
        ("startSample,endSample", "0,8000", "8000,20000", {}),
        ("start,end", "0,1000", "1000,2500", {"time_unit": "ms"}),
        ("start,end", "0,8000", "8000,20000", {"time_unit": "samples"}),
        ("t0,t1", "0,1", "1,2.5", {"columns": {"start": "t0", "end": "t1"}}),
    ],
)
def test_times_under_any_name_and_unit(root, ingest, header, first, second, options):
    put(root / "m.csv", f"file,{header},label\na.wav,{first},x\na.wav,{second},y\n")
    found = ingest(root, **options)
    assert (found.spans(), found.warnings) == (SPANS, {})
    assert ingest(root, annotations="events", **options).events() == {
        "a.wav": [("x", 0, 1), ("y", 1, 2.5)]
    }


@pytest.mark.parametrize(("end", "unit"), [(2500, "milliseconds"), (20_000, "samples")])
def test_times_that_fit_only_in_another_unit_stop_ingest(root, ingest, end, unit):
    put(root / "m.csv", f"file,start,end\na.wav,0,1000\na.wav,1000,{end}\n")
    with pytest.raises(tfx_audio.CorpusError, match=f"lasts 3 s.*--time-unit {unit}"):
        ingest(root)


def test_columns_that_divide_a_recording_among_its_rows_are_times(root, ingest):
    put(root / "m.csv", "file,in,out,label\na.wav,0,1,x\na.wav,1,2.5,y\n")
    found = ingest(root)
    assert (found.spans(), list(found.warnings)) == (SPANS, ["guessed-times"])


def test_a_recording_stored_whole_for_several_rows_is_named(root, ingest):
    put(root / "m.csv", "id,file,t0,t1\nu1,a.wav,0,1000\nu2,a.wav,1000,2000\n")
    assert "--columns start=" in ingest(root).warnings["stored-again"]["message"]


def test_speechbrain_counts_samples(root, ingest):
    put(root / "m.csv", "ID,duration,wav,start,stop,wrd\n1,3,$data_root/a.wav,0,8000,x\n")
    assert ingest(root / "m.csv").spans("text") == SPANS[:1]
    rows = {
        text: {"wav": {"file": "{data_root}/a.wav", "start": a, "stop": b}, "wrd": text}
        for text, a, b in (("x", 0, 8000), ("y", 8000, 20_000))
    }
    found = ingest(put(root / "m.json", json.dumps(rows)))
    assert (found.spans("text"), found.warnings) == (SPANS, {})


@pytest.mark.parametrize(
    "names", [("start", "end"), ("start_seconds", "end_seconds"), ("begin_ms", "end_ms")]
)
def test_files_that_are_already_cut_are_not_cut_again(tmp_path, ingest, names):
    scale = 1000 if "ms" in names[0] else 1
    rows = [f"{n}.wav,{t * scale},{(t + 1) * scale}" for n, t in enumerate([0, 0.25, 30])]
    put(tmp_path / "meta/m.csv", "\n".join([f"file,{','.join(names)}", *rows]))
    found = ingest(clips(tmp_path, *(f"audio/fold{n}/{n}.wav" for n in range(3)), seconds=1))
    assert set(found.column("num_samples").values()) == {16_000}
    assert found.rows["audio/fold2/2.wav"][names[0]] == 30 * scale
    assert found.warnings.keys() == {"already-cut"}


def test_a_table_that_trims_its_files_is_obeyed(tmp_path, ingest):
    put(tmp_path / "m.csv", "file,start,end,label\na.wav,0.1,29.9,x\n")
    assert ingest(clips(tmp_path, "a.wav", seconds=30)).spans() == [("a.wav", 0.1, 29.9, "x")]


def test_parquet_clips_with_their_originals_times_are_stored_whole(tmp_path, ingest):
    columns = {"audio": [encoded()] * 2, "begin_time": [0.05, 70], "end_time": [0.15, 70.1]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert list(ingest(tmp_path).column("num_samples").values()) == [1600, 1600]


def test_a_duration_with_no_offset(root, ingest):
    first = {"audio_filepath": "a.wav", "duration": 1, "label": "x"}
    put(root / "m.json", json.dumps(first))
    whole = ingest(root)
    assert (whole.spans(), list(whole.warnings)) == ([("a.wav", 0, 3, "x")], ["duration"])
    assert ingest(root, columns={"duration": "duration"}).spans() == SPANS[:1]
    second = first | {"offset": 1, "duration": 1.5, "label": "y"}
    put(root / "m.json", f"{json.dumps(first)}\n{json.dumps(second)}")
    assert ingest(root).spans() == SPANS


def test_an_end_with_no_start_is_a_reject(root, ingest):
    found = ingest(put(root / "m.csv", "file,start,end\na.wav,0,1\na.wav,,3\n"))
    assert "m.csv:3: it has an end but no start" in found.rejects[0]["reason"]


@pytest.fixture
def call(tmp_path):
    return save(tmp_path / "call.wav", np.stack([tone(), tone() // 4], 1)).parent


@pytest.mark.parametrize(
    "files",
    [
        {"m.csv": "id,file,channel\na,call.wav,0\nb,call.wav,1"},
        {"m.csv": "id,file,channel\na,call.wav,1\nb,call.wav,2"},
        {"m.csv": "id,file,channel\na,call.wav,Left\nb,call.wav,Right"},
        {"wav.scp": "r call.wav", "segments": "a r 0 0.1 0\nb r 0 0.1 1"},
        {"wav.scp": "a call.wav\nb call.wav", "reco2file_and_channel": "a call A\nb call B"},
    ],
)
def test_each_row_gets_its_own_channel(call, ingest, files):
    for name, content in files.items():
        put(call / name, content)
    found = ingest(call)
    assert found.column("rms") == pytest.approx({"a": 0.173, "b": 0.043}, abs=0.002)
    assert (found.warnings, found.summary.changed["mixed"]) == ({}, 0)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("call.rttm", "SPEAKER call 1 0 0.1 - - a\nSPEAKER call 2 0 0.1 - - b"),
        (
            "labels.txt",
            "Selection\tChannel\tBegin Time (s)\tEnd Time (s)\tWho\n"
            "1\t1\t0\t0.1\ta\n2\t2\t0\t0.1\tb",
        ),
    ],
)
def test_a_track_may_name_channels(call, ingest, name, content):
    rows = ingest(put(call / name, content).parent).rows.values()
    assert {r["label"]: r["rms"] for r in rows} == pytest.approx(
        {"a": 0.173, "b": 0.043}, abs=0.002
    )


def test_a_channel_that_could_count_from_0_or_1_is_named(call, ingest):
    put(call / "m.csv", "file,channel\ncall.wav,1\n")
    assert ingest(call).warnings.keys() == {"unused-channel"}
    (row,) = ingest(call, columns={"channel": "channel"}).rows.values()
    assert row["rms"] == pytest.approx(0.043, abs=0.002)
