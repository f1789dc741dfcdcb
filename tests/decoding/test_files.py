import csv
import io
import sys

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

import tfx_audio
from tests.helpers import encoded, put, save, tone
from tfx_audio.decoding.conform import conform
from tfx_audio.decoding.cutting import cut
from tfx_audio.decoding.detect import open_recordings
from tfx_audio.decoding.levels import measure


def decode(data, block_bytes=1 << 20, rate=None, channels="keep", encoding="float32"):
    (recording,) = open_recordings(io.BytesIO(data), block_bytes=block_bytes)
    return np.concatenate(list(conform(recording, rate=rate, channels=channels, encoding=encoding)))


def cause(data):
    with pytest.raises(tfx_audio.DecodeError) as raised:
        decode(data)
    return raised.value.cause


def with_ffmpeg(samples, container, codec, rate=48_000, layout="mono", **options):
    file = io.BytesIO()
    with av.open(file, "w", container, options) as output:
        stream = output.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s16", layout)
        frame.sample_rate = rate
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def test_public_format_files_give_the_listed_values(real_data, ingest):
    found = ingest(real_data / "formats", sample_rate="native", encoding="float32")
    with open(real_data / "formats.tsv") as table:
        listed = list(csv.DictReader(table, delimiter="\t"))
    assert len(listed) == len(found.rows) + len(found.rejects) > 60
    for file in listed:
        name = file["path"].removeprefix("formats/")
        if file["expected"] == "reject":
            assert name in found.causes
            continue
        row, by = found.rows[name], "ffmpeg" if file["expected"] == "ffmpeg" else "libsndfile"
        assert (row["sample_rate"], row["source_channels"], row["num_samples"]) == tuple(
            int(file[f"{by}_{column}"]) for column in ("rate", "channels", "frames")
        ), name
        # The list measures the mean of the channels, even where they cancel.
        if name not in found.warnings["cancelled"]["ids"]:
            assert row["rms"] == pytest.approx(float(file[f"{by}_rms"]), abs=2e-5), name


@pytest.mark.parametrize("form", ["WAV", "FLAC", "AIFF", "AU", "NIST", "W64", "CAF", "RF64"])
def test_lossless_formats_are_exact_whatever_the_name(tmp_path, form):
    samples, rate = tfx_audio.read_audio(put(tmp_path / "clip.MP3", encoded(format=form)))
    assert (rate, samples.dtype) == (16_000, np.float32)
    np.testing.assert_array_equal(samples * 32768, tone())


@pytest.mark.parametrize(
    ("container", "codec"), [("ipod", "aac"), ("adts", "aac"), ("webm", "libopus")]
)
def test_ffmpeg_takes_what_libsndfile_cannot(container, codec):
    samples = decode(with_ffmpeg(tone(48_000, rate=48_000), container, codec))
    assert 48_000 <= len(samples) <= 50_200
    assert np.std(samples[4000:44_000]) == pytest.approx(8000 / 32768 / 2**0.5, rel=0.05)


def test_without_pyav_the_reject_names_the_extra(monkeypatch):
    data = with_ffmpeg(tone(), "ipod", "aac")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(tfx_audio.DecodeError, match=r"\.\[av\]"):
        decode(data)


@pytest.mark.parametrize("form", ["WAV", "FLAC", "AIFF", "AU", "NIST", "RF64"])
def test_a_file_that_ends_early_is_refused(form):
    data = encoded(tone(40_000), format=form)
    assert cause(data[: len(data) // 2]) == "truncated"


def test_a_flac_with_one_bit_wrong_is_refused():
    data = encoded(tone(20_000), format="FLAC")
    for at in range(200, len(data), 997):
        assert cause(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]) == "truncated"


@pytest.mark.parametrize("length", [0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000])
def test_a_placeholder_length_gives_the_samples_really_there(length):
    data = bytearray(encoded())
    data[4:8] = data[40:44] = length.to_bytes(4, "little")
    np.testing.assert_array_equal(decode(bytes(data), encoding="pcm16")[:, 0], tone())


def test_useless_files_are_refused_by_cause():
    assert cause(b"") == cause(encoded(np.zeros(0))) == "empty"
    assert cause(b"<html>404</html>" * 9) == "unreadable"
    assert cause(encoded(np.array([0, np.nan]), subtype="FLOAT")) == "not-finite"
    assert cause(encoded(rate=1)) == cause(encoded(np.zeros((9, 65)))) == "limit"


def test_a_flac_that_claims_a_year_is_refused_before_decoding():
    data = bytearray(encoded(format="FLAC"))
    data[21:26] = bytes([data[21] | 15]) + b"\xff" * 4
    assert cause(bytes(data)) == "limit"


def test_audio_over_full_scale_is_clipped_and_counted():
    samples = decode(encoded(np.array([0.5, 1.5, -3, 0]), subtype="FLOAT"), encoding="pcm16")
    assert samples[:, 0].tolist() == [16384, 32767, -32768, 0]
    assert measure(samples, 16_000).clipped_fraction == 0.5


def test_an_mp3_that_changes_channel_mode_is_read_to_its_end():
    bare = {"write_xing": "0", "id3v2_version": "0"}
    mono = with_ffmpeg(tone(48_000), "mp3", "libmp3lame", **bare)
    stereo = with_ffmpeg(np.repeat(tone(48_000), 2), "mp3", "libmp3lame", layout="stereo", **bare)
    for first, second in ((mono, stereo), (stereo, mono)):
        whole = decode(first + second)
        assert len(whole) == len(decode(mono)) + len(decode(stereo))
        assert np.std(whole[-20_000:-5000]) > 0.1


def test_a_chained_ogg_is_read_to_its_end():
    links = [encoded(tone(48_000, seed=n), 48_000, "OGG", subtype="OPUS") for n in range(2)]
    assert len(decode(b"".join(links))) == pytest.approx(96_000, abs=1000)


def test_a_failed_read_is_not_taken_for_the_end_of_the_file():
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if 3000 < self.tell() < 5000:
                raise OSError("the network went away")
            return super().read(size)

    with pytest.raises(OSError, match="network"):
        list(open_recordings(Failing(encoded(tone(160_000), format="MP3")))[0].blocks)


LOSSY = [encoded(tone(30_000), 48_000, "MP3"), encoded(tone(30_000), 48_000, "OGG", subtype="OPUS")]
STEREO = encoded(np.stack([tone(9000), tone(9000, 900)], 1), 44_100, "FLAC")


@given(
    st.sampled_from([*LOSSY, STEREO]),
    st.integers(100, 50_000),
    st.sampled_from([None, 8000, 96_000]),
)
def test_block_size_never_changes_the_samples(data, block_bytes, rate):
    options = {"rate": rate, "channels": "mono", "encoding": "pcm16"}
    np.testing.assert_array_equal(decode(data, block_bytes, **options), decode(data, **options))


def test_blocks_equal_one_whole_read():
    for data in LOSSY:
        np.testing.assert_allclose(
            decode(data, 1000)[:, 0], soundfile.read(io.BytesIO(data))[0], atol=1e-6
        )


def test_channels_are_mixed_kept_or_picked(tmp_path):
    path = put(tmp_path / "a.flac", STEREO)
    both, _ = tfx_audio.read_audio(path, channels="keep")
    np.testing.assert_array_equal(tfx_audio.read_audio(path, channels=1)[0], both[:, 1])
    mixed, rate = tfx_audio.read_audio(path, sample_rate=16_000)
    np.testing.assert_allclose(mixed, soxr.resample(both.mean(1), 44_100, rate), atol=1e-6)
    with pytest.raises(tfx_audio.DecodeError, match=r"a\.flac: it has no channel 2"):
        tfx_audio.read_audio(path, channels=2)
    with pytest.raises(tfx_audio.DecodeError, match="no such file"):
        tfx_audio.read_audio(tmp_path / "gone.wav")


@given(
    st.lists(st.integers(1, 30), max_size=12),
    st.lists(
        st.tuples(st.integers(0, 200), st.none() | st.integers(1, 200)), min_size=1, max_size=5
    ),
    st.integers(1, 60),
)
def test_pieces_rejoin_to_their_stretch(sizes, spans, limit):
    whole = np.arange(sum(sizes))[:, None]
    stretches = [(start, length and start + length, n) for n, (start, length) in enumerate(spans)]
    stretches.sort(key=lambda stretch: stretch[0])
    pieces = list(cut(iter(np.split(whole, np.cumsum(sizes))[:-1]), stretches, limit))
    for start, end, which in stretches:
        own = [piece for piece in pieces if piece.tag == which]
        parts = [piece.samples for piece in own if piece.samples is not None]
        assert [n for part in parts for n in part[:, 0]] == whole[start:end, 0].tolist()
        assert [piece.more for piece in own] == [True] * (len(own) - 1) + [False]
        assert all(0 < len(part) <= limit for part in parts)


def test_levels_describe_the_clip(tmp_path, ingest):
    samples = np.concatenate([np.zeros(4800), np.full(1600, 0.5)])
    (row,) = ingest(save(tmp_path / "a.wav", samples)).rows.values()
    levels = [row[name] for name in ("rms", "peak", "silent_fraction", "clipped_fraction")]
    assert levels == pytest.approx([0.25, 0.5, 0.75, 0], abs=1e-4)
