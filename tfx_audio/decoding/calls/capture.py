"""The frames of a pcap or pcapng file.

dpkt's readers trust a frame's declared length, ignore that a file is cut short, and take every
pcapng interface for the first. So only the framing is read here; dpkt parses what it frames.
"""

import gzip
import struct
import zlib
from collections.abc import Iterator
from typing import IO, cast

from tfx_audio.common.checks import MIB
from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding.headers import GZIP, read_at

# Arrival in seconds, link type, content.
Frame = tuple[float, int, bytes]

_MAX_FRAME_BYTES = MIB
_MAX_INTERFACES = 4096
_INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 1, 2, 3, 6


class CutShortError(Exception):
    """The file ends, or stops making sense, inside a frame."""


def frames(file: IO[bytes]) -> Iterator[Frame]:
    if read_at(file, 0, len(GZIP)) == GZIP:
        file.seek(0)
        file = cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
    try:
        magic = read_at(file, 0, 4)
        file.seek(0)
        yield from _pcapng(file) if magic == b"\n\r\r\n" else _pcap(file, magic)
    except (struct.error, EOFError, zlib.error, gzip.BadGzipFile):
        raise CutShortError from None


def _exactly(file: IO[bytes], size: int) -> bytes:
    data = file.read(size) if 0 <= size <= _MAX_FRAME_BYTES else b""
    if len(data) != size:
        raise CutShortError
    return data


def _pcap(file: IO[bytes], magic: bytes) -> Iterator[Frame]:
    order = ">" if magic[0] == 0xA1 else "<"
    tick = 1e-9 if b"\x3c" in magic else 1e-6
    link = struct.unpack(order + "20xI", file.read(24))[0] & 0xFFFF
    header = struct.Struct(order + "III4x")
    while head := file.read(header.size):
        seconds, ticks, size = header.unpack(head)
        yield seconds + ticks * tick, link, _exactly(file, size)


def _pcapng(file: IO[bytes]) -> Iterator[Frame]:
    order, arrival = "<", 0.0
    interfaces: list[tuple[int, float]] = []
    while head := file.read(12):
        if head.startswith(b"\n\r\r\n"):
            order = "<" if head[8:] == b"\x4d\x3c\x2b\x1a" else ">"
            interfaces.clear()
        kind, size = struct.unpack(order + "II4x", head)
        if size > _MAX_FRAME_BYTES and kind not in (_INTERFACE, _PACKET, _OLD_PACKET):
            for done in range(12, size, _MAX_FRAME_BYTES):
                _exactly(file, min(_MAX_FRAME_BYTES, size - done))
            continue
        body = head[8:] + _exactly(file, size - 12)
        if kind == _INTERFACE:
            if len(interfaces) == _MAX_INTERFACES:
                raise DecodeError(
                    f"it lists over {_MAX_INTERFACES:,} interfaces. Capture it again.", "limit"
                )
            interfaces.append((struct.unpack_from(order + "H", body)[0], _tick(body[8:-4], order)))
        elif kind in (_PACKET, _OLD_PACKET):
            form = "IIII" if kind == _PACKET else "H2xIII"
            number, high, low, length = struct.unpack_from(order + form, body)
            if number >= len(interfaces):
                raise CutShortError
            link, tick = interfaces[number]
            arrival = (high << 32 | low) * tick
            yield arrival, link, body[20 : 20 + length]
        elif kind == _SIMPLE_PACKET and interfaces:
            yield arrival, interfaces[0][0], body[4:-4]


def _tick(options: bytes, order: str) -> float:
    while len(options) > 4:
        code, size = struct.unpack_from(order + "HH", options)
        if code == 9:
            return float((2 if options[4] & 128 else 10) ** -(options[4] & 127))
        options = options[4 + size + -size % 4 :]
    return 1e-6
