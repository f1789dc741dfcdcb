"""RTP headers (RFC 3550)."""

import struct
from typing import NamedTuple

_HEADER = struct.Struct(">BBHII")
# RTCP shares a port with RTP by using these values of the second byte (RFC 5761).
_RTCP = range(192, 224)


class Packet(NamedTuple):
    ssrc: int
    payload_type: int
    sequence: int
    timestamp: int
    payload: bytes


def parse(data: bytes) -> Packet | None:
    """Returns a packet without its extension and padding; None if it cannot be RTP."""
    if len(data) < _HEADER.size:
        return None
    flags, kind, sequence, timestamp, ssrc = _HEADER.unpack_from(data)
    if flags >> 6 != 2 or kind in _RTCP:
        return None
    start = _HEADER.size + 4 * (flags & 15)
    if flags & 16:
        start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4], "big")
    end = len(data) - (data[-1] if flags & 32 else 0)
    return Packet(ssrc, kind & 127, sequence, timestamp, data[start:end]) if start <= end else None


def difference(later: int, earlier: int, bits: int) -> int:
    """Subtracts counters that wrap."""
    half = 1 << bits - 1
    return (later - earlier + half) % (2 * half) - half
