import csv
import gzip
import io
import itertools
import struct
import sys

import av
import dpkt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfx_audio
from tests.captures import LINKS, A, B, framed, g711, invite, ip, pcap, pcapng, rtp, stream
from tests.helpers import put, tone
from tfx_audio.decoding.calls import rtp as rtp_parser
from tfx_audio.decoding.calls import sdp
from tfx_audio.decoding.detect import open_recordings

DATA, SAMPLES = g711(tone(8000, rate=8000))


def read(data, **options):
    (recording,) = open_recordings(io.BytesIO(data), **options)
    return np.concatenate(list(recording.blocks)).squeeze(), recording


def cause(packets):
    with pytest.raises(tfx_audio.DecodeError) as raised:
        read(pcap(packets))
    return raised.value.cause


def test_public_captures_give_the_listed_streams(real_data, ingest):
    found = ingest(real_data / "calls", sample_rate="native")
    expected = set()
    with open(real_data / "calls.tsv") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            name = row["path"].removeprefix("calls/")
            if "srtp" not in name and "dtmf" not in name:
                # This one's timestamps start again part-way; its last packet lasts 20 ms.
                seconds = 50.94 if "sess6.a" in name else float(row["timestamp_seconds"])
                expected.add((name, row["ssrc"], row["codec"].lower(), seconds))
    stored = [
        (r["source"], r["ssrc"], r["codec"], r["num_samples"] / r["sample_rate"])
        for r in found.rows.values()
    ]
    assert sorted(stored) == sorted(expected)
    assert sorted(found.causes.values()) == ["encrypted", "no-rtp"]
    assert found.rows["rtpproxy/lost.a.rtp.pcap#0x0a7328f3"]["loss"] == pytest.approx(321 / 565)


@pytest.mark.parametrize(
    ("name", "kind", "demuxer", "options"),
    [
        ("rtpproxy/c1.a.rtp.pcap", 18, "g729", {}),
        ("rtpproxy/G723_1.a.rtp.pcap", 4, "g723_1", {}),
        ("rtpproxy/DLT_NULL.a.rtp.pcap", 3, "gsm", {}),
        ("sipnab/codec-negotiation.pcap", 9, "g722", {}),
        ("sipnab/speech_8k_ulaw.pcap", 0, "mulaw", {"sample_rate": "8000"}),
    ],
)
def test_samples_equal_ffmpegs_decoding_of_the_joined_payloads(
    real_data, name, kind, demuxer, options
):
    path, payloads = real_data / "calls" / name, {}
    with open(path, "rb") as file:
        reader = dpkt.pcap.Reader(file)
        link = {0: dpkt.loopback.Loopback, 1: dpkt.ethernet.Ethernet, 113: dpkt.sll.SLL}[
            reader.datalink()
        ]
        for _, frame in reader:
            udp = link(frame).data.data
            packet = dpkt.rtp.RTP(udp.data)
            if packet.version == 2 and packet.pt == kind:
                payloads.setdefault((packet.ssrc, udp.sport, udp.dport), []).append(packet.data)
    (ssrc, *_), longest = max(payloads.items(), key=lambda item: len(item[1]))
    with av.open(io.BytesIO(b"".join(longest)), format=demuxer, options=options) as raw:
        expected = np.concatenate([frame.to_ndarray()[0] for frame in raw.decode()])
    np.testing.assert_array_equal(tfx_audio.read_audio(path, stream=ssrc)[0] * 32768, expected)


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("form", [pcap, pcapng])
def test_every_framing_gives_the_same_samples(form, link, version):
    np.testing.assert_array_equal(read(form(stream(DATA, version=version), link))[0], SAMPLES)


def test_g711_and_l16_need_no_pyav(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    data, samples = g711(tone(8000), "ALAW")
    np.testing.assert_array_equal(read(pcap(stream(data, kind=8)))[0], samples)
    wide = stream(tone(3200).astype(">i2").tobytes(), 640, 320, kind=96)
    samples, recording = read(pcap([invite("a=rtpmap:96 L16/16000"), *wide]))
    np.testing.assert_array_equal(samples, tone(3200))
    assert recording.rate == 16_000


def test_a_dynamic_type_needs_sdp_or_the_option():
    encoder = av.CodecContext.create("libopus", "w")
    encoder.sample_rate, encoder.layout, encoder.format = 48_000, "mono", "s16"
    frame = av.AudioFrame.from_ndarray(tone(48_000, rate=48_000)[None], "s16", "mono")
    frame.sample_rate = 48_000
    packets = stream([bytes(p) for p in encoder.encode(frame)], ticks=960, kind=111)
    assert cause(packets) == "unknown-codec"
    samples, _ = read(pcap(packets), payload_types={111: "opus"})
    assert len(samples) == 960 * len(packets)
    assert np.std(samples[5000:]) == pytest.approx(8000 / 32768 / 2**0.5, rel=0.05)
    np.testing.assert_array_equal(
        read(pcap([invite("a=rtpmap:111 opus/48000/2"), *packets]))[0], samples
    )
    with pytest.raises(tfx_audio.OptionError, match="111=mp3"):
        read(pcap(packets), payload_types={111: "mp3"})


def test_loss_reordering_duplicates_and_wrap_are_placed_by_timestamp():
    packets = stream(DATA, sequence=65_530, timestamp=2**32 - 1600)
    packets[20], packets[23] = packets[23], packets[20]
    packets.insert(40, packets[35])
    del packets[10:15]
    samples, recording = read(pcap(packets))
    expected = SAMPLES.copy()
    expected[1600:2400] = 0
    np.testing.assert_array_equal(samples, expected)
    assert recording.features == {"ssrc": "0x00000007", "loss": pytest.approx(0.1)}


def test_suppressed_silence_is_silent_and_not_loss():
    samples, recording = read(
        pcap(stream(DATA) + stream(DATA, sequence=50, timestamp=88_000, start=11))
    )
    np.testing.assert_array_equal(samples, np.concatenate([SAMPLES, np.zeros(80_000), SAMPLES]))
    assert recording.features["loss"] == 0


@pytest.mark.parametrize(
    ("sequence", "timestamp"), [(50, 10**9), (50, -(10**6)), (50, 4000), (0, 0)]
)
def test_a_timestamp_jump_is_placed_by_arrival(sequence, timestamp):
    data, second = g711(tone(8000, 700, seed=1))
    samples, _ = read(
        pcap(stream(DATA) + stream(data, sequence=sequence, timestamp=timestamp, start=1.5))
    )
    np.testing.assert_array_equal(samples, np.concatenate([SAMPLES, np.zeros(4000), second]))


def test_a_relayed_stream_is_one_recording():
    packets = sorted(stream(DATA) + stream(DATA, start=0.001, route=(B, (3, 6000)))[:-1])
    np.testing.assert_array_equal(read(pcap(packets))[0], SAMPLES)


def test_what_is_not_speech_is_never_decoded():
    extended = [b"\xbe\xde\0\1tags" + DATA[at : at + 160] + b"\0\0\3" for at in range(0, 8000, 160)]
    packets = [
        invite("a=rtpmap:96 H264/90000", port=9000, media="video"),
        *stream(extended, flags=0xB0),
        *stream([b"\1\2\0\xa0"] * 5, ticks=0, sequence=50, timestamp=8000, start=1, kind=101),
        *stream([b"\x40"] * 5, sequence=55, timestamp=9000, start=1.1, kind=13),
        *stream(DATA, kind=200, ssrc=8),
        *stream(DATA, kind=96, ssrc=9, route=(A, (2, 9000))),
        *stream(DATA, kind=34, ssrc=10),
    ]
    np.testing.assert_array_equal(read(pcap(packets))[0], SAMPLES)


def test_encrypted_media_and_other_traffic_are_refused():
    assert cause([invite(profile="RTP/SAVP"), *stream(DATA)]) == "encrypted"
    assert cause(stream(DATA, 170)) == "encrypted"
    noise = np.random.default_rng(0)
    assert cause([(n, ip(noise.bytes(60))) for n in range(3000)]) == "no-rtp"
    assert cause([(time, packet[:80]) for time, packet in stream(DATA)]) == "truncated"


@pytest.mark.parametrize("form", [pcap, pcapng])
def test_a_capture_cut_inside_a_packet_keeps_what_came_before(tmp_path, ingest, form):
    found = ingest(put(tmp_path / "a.pcap", form(stream(DATA))[:-50]), sample_rate=8000)
    np.testing.assert_array_equal(found.joined() * 32768, SAMPLES[:-160])
    assert found.warnings["cut-capture"]["ids"] == ["a.pcap"]


def test_two_directions_are_listed_chosen_or_joined(tmp_path, ingest):
    data, answer = g711(tone(8000, 900))
    path = put(
        tmp_path / "yes/a.pcap",
        pcap(sorted(stream(DATA) + stream(data, start=0.5, route=(B, A), ssrc=8))),
    )
    with pytest.raises(tfx_audio.OptionError, match=r"0x00000007 \(pcmu\), 0x00000008"):
        tfx_audio.read_audio(path)
    np.testing.assert_array_equal(tfx_audio.read_audio(path, stream=8)[0] * 32768, answer)
    assert ingest(tmp_path).column("label") == {f"yes/a.pcap#0x0000000{n}": "yes" for n in (7, 8)}
    both = ingest(tmp_path, join_calls=True, sample_rate=8000).joined() * 32768
    np.testing.assert_array_equal(
        both, np.stack([np.pad(SAMPLES, (0, 4000)), np.pad(answer, (4000, 0))], 1)
    )


def survives(data):
    """Any bytes give samples or a DecodeError."""
    try:
        recordings = open_recordings(io.BytesIO(data))
        return all(block.ndim == 2 for r in recordings for block in itertools.islice(r.blocks, 20))
    except tfx_audio.DecodeError:
        return True


SEEDS = [
    form(
        [
            invite("a=rtpmap:96 L16/8000/2"),
            *stream(DATA[:1000], 20, kind=kind, version=version)[:8],
        ],
        link,
    )
    for form, link, version, kind in [
        (pcap, "ethernet", 4, 96),
        (pcapng, "vlan", 6, 18),
        (pcap, "cooked", 6, 0),
    ]
]


@settings(max_examples=400)
@given(
    st.sampled_from(SEEDS),
    st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 255)), max_size=12),
)
def test_a_damaged_capture_gives_audio_or_a_reject(seed, changes):
    data = bytearray(seed)
    for at, byte in changes:
        data[at % len(data)] = byte
    assert survives(bytes(data))


@given(st.binary(max_size=60), st.integers(0x80, 0xBF))
def test_the_parsers_take_any_bytes(data, flags):
    packet = rtp_parser.parse(rtp(0, 0, data, flags=flags))
    assert packet is None or packet.payload in data
    assert len(sdp.parse(b"m=audio 1 RTP/AVP\nc=IN IP4 " + data + b"\na=rtpmap:" + data)) == 1


@pytest.mark.parametrize("form", ["L16/0", "L16/8000/0", "PCMU/999999", "PCMU/8000/99"])
def test_an_absurd_format_in_sdp_is_a_reject(form):
    assert cause([invite(f"a=rtpmap:96 {form}"), *stream(DATA, kind=96)]) == "limit"


def test_thousands_of_streams_that_start_together_are_all_found():
    packets = [p for n in range(1500) for p in stream(DATA[:640], ssrc=n, route=((1, 2 * n), B))]
    assert len(open_recordings(io.BytesIO(pcap(sorted(packets, key=lambda p: p[0]))))) == 1500


@pytest.mark.parametrize(
    "lines",
    [
        ["c=IN IP4 127.0.0.9", "m=video 5000 RTP/AVP 96", "a=rtpmap:96 H264/90000"],
        ["c=IN IP4 127.0.0.9", "m=audio 5000 RTP/SAVP 0"],
        ["c=IN IP4 127.0.0.2", "m=audio 5000 RTP/AVP 0", "m=video 5000 RTP/SAVP 96"],
    ],
)
def test_other_media_on_the_same_port_do_not_hide_clear_audio(lines):
    offer = (
        0.0,
        ip("\r\n".join(["INVITE sip:b SIP/2.0", "", *lines]).encode(), (2, 5060), (1, 5060)),
    )
    np.testing.assert_array_equal(read(pcap([offer, *stream(DATA)]))[0], SAMPLES)


@pytest.mark.parametrize("ticks", [160, 320])
def test_g722_has_its_true_length_on_either_clock(ticks):
    assert len(read(pcap(stream(DATA, ticks=ticks, kind=9)))[0]) == 16_000


def test_a_hold_after_a_late_packet_keeps_its_length():
    late = [(5.98, stream(DATA[:160], sequence=50, timestamp=8000)[0][1])]
    packets = stream(DATA) + late + stream(DATA, sequence=51, timestamp=48_000, start=6)
    samples, _ = read(pcap(packets))
    np.testing.assert_array_equal(samples[48_000:], SAMPLES)


def test_what_a_capture_holds_beside_its_calls_is_passed_over():
    whole = pcapng(stream(DATA))
    radio = struct.pack(">IIIQII4xI", 6, 36, 0, 0, 4, 4, 36)
    large = struct.pack(">II", 0xBAD, 3 << 20) + bytes((3 << 20) - 8)
    first_packet = whole.index(struct.pack(">I", 6), 76)
    odd = whole[:first_packet] + radio + large + whole[first_packet:]
    samples, recording = read(odd)
    np.testing.assert_array_equal(samples, SAMPLES)
    assert [kind for kind, _ in recording.warnings] == ["unread-link"]


def test_a_gzipped_capture_is_read(tmp_path, ingest):
    put(tmp_path / "call.pcap.gz", gzip.compress(pcap(stream(DATA))))
    (row,) = ingest(tmp_path, sample_rate=8000).rows.values()
    assert (row["num_samples"], row["ssrc"]) == (8000, "0x00000007")


@pytest.mark.parametrize(
    ("protocol", "header"),
    [
        (47, b"\x10\0\x88\xbe" + bytes(12)),
        (47, b"\0\0\x88\xbe"),
        (47, b"\x10\0\x22\xeb" + bytes(16)),
        (47, b"\x20\0\x65\x58" + bytes(4)),
        (17, struct.pack(">HHHH", 9, 4789, 230, 0) + b"\x08" + bytes(7)),
    ],
    ids=["erspan-2", "erspan-1", "erspan-3", "gre", "vxlan"],
)
def test_a_mirrored_call_is_read_through_its_tunnel(protocol, header):
    def mirrored(packet):
        inner = header + framed(packet, "ethernet")
        return struct.pack(">BBHIBBH8x", 0x45, 0, 20 + len(inner), 0, 64, protocol, 0) + inner

    packets = [(arrival, mirrored(packet)) for arrival, packet in stream(DATA)]
    np.testing.assert_array_equal(read(pcap(packets))[0], SAMPLES)
