"""Builds call captures, byte by byte, so that the reader is not checked against itself."""

import io
import struct

import soundfile

from tests import helpers

A, B = (1, 4000), (2, 5000)


def rtp(sequence, timestamp, payload, kind=0, ssrc=7, flags=0x80):
    return struct.pack(">BBHII", flags, kind, sequence % 2**16, timestamp % 2**32, ssrc) + payload


def ip(data, source=A, target=B, version=4):
    udp = struct.pack(">HHHH", source[1], target[1], 8 + len(data), 0) + data
    if version == 6:
        hosts = b"".join(bytes(15) + bytes([host]) for host, _ in (source, target))
        return struct.pack(">IHBB", 6 << 28, len(udp), 17, 64) + hosts + udp
    hosts = bytes([127, 0, 0, source[0], 127, 0, 0, target[0]])
    return struct.pack(">BBHIBBH", 0x45, 0, 20 + len(udp), 0, 64, 17, 0) + hosts + udp


def framed(packet, link):
    kind = b"\x08\x00" if packet[0] >> 4 == 4 else b"\x86\xdd"
    head = {
        "ethernet": bytes(12) + kind,
        "vlan": bytes(12) + b"\x81\x00\x00\x05" + kind,
        "cooked": bytes(14) + kind,
        "cooked2": kind + bytes(18),
        "loopback": b"\2\0\0\0",
        "raw": b"",
    }
    return head[link] + packet


LINKS = {"ethernet": 1, "vlan": 1, "cooked": 113, "cooked2": 276, "loopback": 0, "raw": 101}


def pcap(packets, link="ethernet"):
    """Takes (arrival, IP packet) pairs."""
    parts = [struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, LINKS[link])]
    for arrival, packet in packets:
        frame = framed(packet, link)
        parts += [
            struct.pack("<IIII", *divmod(round(arrival * 1e6), 10**6), len(frame), len(frame)),
            frame,
        ]
    return b"".join(parts)


def pcapng(packets, link="ethernet"):
    """Uses a second interface, which counts nanoseconds."""

    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(">II", kind, len(body) + 12) + body + struct.pack(">I", len(body) + 12)

    parts = [
        block(0x0A0D0D0A, struct.pack(">IHHq", 0x1A2B3C4D, 1, 0, -1)),
        block(1, struct.pack(">HHI", 127, 0, 0)),
        block(1, struct.pack(">HHIHHB3xI", LINKS[link], 0, 0, 9, 1, 9, 0)),
    ]
    for arrival, packet in packets:
        frame = framed(packet, link)
        parts.append(
            block(6, struct.pack(">IQII", 1, round(arrival * 1e9), len(frame), len(frame)) + frame)
        )
    return b"".join(parts)


def g711(samples, law="ULAW"):
    """Returns the encoded bytes, and the samples that they stand for."""
    data = helpers.encoded(samples, 8000, "RAW", subtype=law)
    wav = helpers.encoded(samples, 8000, subtype=law)
    return data, soundfile.read(io.BytesIO(wav), dtype="int16")[0]


def stream(
    data,
    size=160,
    ticks=160,
    *,
    sequence=0,
    timestamp=0,
    start=0.0,
    route=(A, B),
    version=4,
    **header,
):
    """Cuts encoded audio into packets 20 ms apart."""
    payloads = (
        data
        if isinstance(data, list)
        else [data[at : at + size] for at in range(0, len(data), size)]
    )
    return [
        (
            start + 0.02 * n,
            ip(rtp(sequence + n, timestamp + n * ticks, payload, **header), *route, version),
        )
        for n, payload in enumerate(payloads)
    ]


def invite(*lines, port=B[1], profile="RTP/AVP", media="audio"):
    body = [
        "INVITE sip:b SIP/2.0",
        "",
        "c=IN IP4 127.0.0.2",
        f"m={media} {port} {profile} 96",
        *lines,
    ]
    return 0.0, ip("\r\n".join(body).encode(), (2, 5060), (1, 5060))


def make_calls(root):
    """Writes train/ and eval/ with calls of two kinds."""
    for split, count in (("train", 12), ("eval", 3)):
        for label, hertz in (("human", 300), ("fax", 2100)):
            for n in range(count):
                data, _ = g711(helpers.tone(4800, hertz + 7 * n + count, 8000, seed=n))
                helpers.put(root / split / f"{label}_{n}.pcap", pcap(stream(data)))
    return root
