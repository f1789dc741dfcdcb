"""Files whose container is missing, misleading, or shared with a picture."""

import fractions
import struct

import av
import numpy as np
import pytest

import tfx_audio
from tests.helpers import encoded, put, tone
from tfx_audio.decoding.detect import open_recordings


@pytest.mark.parametrize(
    ("suffix", "subtype", "rate"),
    [
        ("ulaw", "ULAW", 8000),
        ("ALAW", "ALAW", 8000),
        ("sln", "PCM_16", 8000),
        ("sln16", "PCM_16", 16_000),
        ("gsm", "GSM610", 8000),
    ],
)
def test_headerless_telephone_audio(tmp_path, suffix, subtype, rate):
    samples = tone(rate, rate=rate)
    # In little-endian PCM, this sample looks like the start of an MP3.
    samples[0] = -1025
    path = put(tmp_path / f"a.{suffix}", encoded(samples, rate, "RAW", subtype=subtype))
    found, found_rate = tfx_audio.read_audio(path)
    assert (len(found), found_rate) == (rate, rate)
    assert np.corrcoef(found, samples)[0, 1] > 0.98


@pytest.mark.parametrize(
    ("name", "content"), [("a.sln", "Microsoft Visual Studio Solution"), ("a.gsm", bytes(66))]
)
def test_another_kind_of_file_with_a_telephone_extension_is_refused(tmp_path, name, content):
    with pytest.raises(tfx_audio.DecodeError, match="not the telephone audio"):
        tfx_audio.read_audio(put(tmp_path / name, content))


def movie(path, codec, tracks, *, picture="mpeg4", default=0):
    """Each track is a list of (start in seconds, samples at 48 kHz)."""
    with av.open(str(path), "w") as output:
        video = picture and output.add_stream(picture, 25, width=32, height=32)
        streams = [output.add_stream(codec, 48_000, layout="mono") for _ in tracks]
        for n, stream in enumerate(streams):
            stream.disposition = int(n == default)
        for n in range(25 if video else 0):
            frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
            frame.pts = n
            output.mux(video.encode(frame))
        for stream, pieces in zip(streams, tracks, strict=True):
            for start, samples in pieces:
                frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
                frame.rate, frame.time_base = 48_000, fractions.Fraction(1, 48_000)
                frame.pts = round(start * 48_000)
                output.mux(stream.encode(frame))
        for stream in filter(None, [video, *streams]):
            output.mux(stream.encode(None))
    return path


SECOND = tone(48_000, rate=48_000)


@pytest.mark.parametrize(
    ("suffix", "picture", "codec"),
    [
        ("mp4", "mpeg4", "aac"),
        ("mov", "mpeg4", "aac"),
        ("mkv", "mpeg4", "flac"),
        ("avi", "mpeg4", "pcm_s16le"),
        ("flv", "flv", "aac"),
        ("mpg", "mpeg2video", "mp2"),
        ("ts", "mpeg2video", "mp2"),
        ("m2ts", "mpeg2video", "ac3"),
        ("wmv", "wmv2", "pcm_s16le"),
    ],
)
def test_the_audio_of_a_video_is_a_clip(tmp_path, ingest, suffix, picture, codec):
    movie(tmp_path / f"a.{suffix}", codec, [[(0, SECOND)]], picture=picture)
    (row,) = ingest(tmp_path).rows.values()
    assert (row["num_samples"] / 16_000, row["rms"]) == pytest.approx((1, 0.17), rel=0.1)


def test_the_default_track_is_the_one_read(tmp_path, ingest):
    movie(tmp_path / "a.mkv", "flac", [[(0, SECOND // 100)], [(0, SECOND)]], default=1)
    found = ingest(tmp_path)
    assert found.rows["a.mkv"]["rms"] == pytest.approx(0.17, rel=0.05)
    assert "tracks" in found.warnings


@pytest.mark.parametrize(
    ("picture", "pieces"), [(None, [(0, SECOND), (2, SECOND)]), ("mpeg4", [(2, SECOND)])]
)
def test_sound_keeps_the_time_that_a_player_gives_it(tmp_path, picture, pieces):
    path = movie(tmp_path / "a.mkv", "pcm_s16le", [pieces], picture=picture)
    samples = tfx_audio.read_audio(path)[0] * 32768
    assert not samples[48_000:96_000].any()
    np.testing.assert_array_equal(samples[96_000:], SECOND)


@pytest.mark.parametrize(
    ("declared", "real"),
    [
        (0x7FFFFFFF, 2**31 + 4000),
        (0, 2**32 + 4000),
        (4000, 2**32 + 4000),
    ],
)
def test_a_wav_longer_than_its_header_can_say_is_read_whole(tmp_path, declared, real):
    end = tone(2000).reshape(-1, 2)
    with open(tmp_path / "a.wav", "w+b") as file:
        file.write(encoded(end)[:40] + struct.pack("<I", declared))
        # The hole takes no disk.
        file.seek(44 + real - end.nbytes)
        file.write(end.tobytes())
        (recording,) = open_recordings(file, block_bytes=1 << 24)
        frames = 0
        for block in recording.blocks:
            frames += len(block)
    assert frames == real // 4
    np.testing.assert_array_equal(block[-len(end) :], end)


@pytest.mark.parametrize("form", ["W64", "CAF"])
def test_w64_and_caf_cut_in_half_are_rejects(tmp_path, ingest, form):
    whole = encoded(tone(16_001), format=form)
    put(tmp_path / "whole.wav", whole)
    put(tmp_path / "half.wav", whole[: len(whole) // 2])
    found = ingest(tmp_path)
    assert found.column("num_samples") == {"whole.wav": 16_001}
    assert found.causes == {"half.wav": "truncated"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda mp3: mp3[1001:],
        lambda mp3: bytes(5000) + mp3,
        lambda mp3: mp3[:4] + bytes(3000) + mp3,
    ],
    ids=["mid-frame", "zeros", "false-start"],
)
def test_an_mp3_with_a_bad_start_gives_what_ffmpeg_reads(tmp_path, damage):
    path = put(tmp_path / "a.mp3", damage(encoded(tone(160_000), format="MP3")))
    with av.open(str(path)) as opened:
        expected = sum(frame.samples for frame in opened.decode(audio=0))
    assert len(tfx_audio.read_audio(path)[0]) == pytest.approx(expected, abs=2400)


def test_noise_is_not_taken_for_an_mp3(tmp_path):
    path = put(tmp_path / "a.mp3", b"x" + np.random.default_rng(0).bytes(1 << 20))
    with pytest.raises(tfx_audio.DecodeError, match="not audio"):
        tfx_audio.read_audio(path)
