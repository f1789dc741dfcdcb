"""Checks what decoders do not: which container a file is, and whether it is complete."""

import re
import struct
import zlib
from typing import IO, Literal, NamedTuple

from tfx_audio.decoding.recording import truncated

HEAD_BYTES = 400
GZIP = b"\x1f\x8b\x08"

AUDIO_SUFFIXES = frozenset(
    ["wav", "wave", "w64", "rf64", "bwf", "flac", "mp3", "mp2", "ogg", "oga", "opus", "m4a", "m4b",
     "mp4", "3gp", "aac", "webm", "mka", "aiff", "aif", "aifc", "au", "snd", "sph", "nist", "caf",
     "amr", "wma", "wv", "mkv", "mov", "m4v", "avi", "flv", "wmv", "ogv", "mpg", "mpeg", "3g2"]
)  # fmt: skip
CAPTURE_SUFFIXES = frozenset(["pcap", "pcapng", "cap"])

# The names are those of FFmpeg's demuxers, except for "capture".
_SIGNATURES = {
    "wav": rb"(?:RIFF|RIFX|RF64|BW64)....WAVE",
    "flac": rb"fLaC",
    "ogg": rb"OggS",
    "aiff": rb"FORM....AIF[FC]",
    "au": rb"\.snd",
    "nistsphere": rb"NIST_1A",
    "mov": rb"....ftyp(?!hei|avif|mif1)|\0...(?:moov|mdat|wide)",
    "avi": rb"RIFF....AVI ",
    "flv": rb"FLV\x01",
    "mpeg": rb"\0\0\x01\xba",
    "mpegts": rb"G[\0\x40].{186}G.{187}G|....G[\0\x40].{190}G.{191}G",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "mp3": rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xfd]",
    "caf": rb"caff",
    "w64": rb"riff\x2e\x91",
    "amr": rb"#!AMR",
    "asf": rb"\x30\x26\xb2\x75",
    "wv": rb"wvpk",
    "capture": rb"\xa1\xb2(?:\xc3\xd4|\x3c\x4d)|(?:\xd4\xc3|\x4d\x3c)\xb2\xa1|\x0a\x0d\x0d\x0a",
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), form) for name, form in _SIGNATURES.items()),
    re.DOTALL,
)
# What programs that write to a pipe put where the length belongs.
_PLACEHOLDERS = (range(0x7EFF0000, 0x7F000100), range(0x7FFE0000, 0x80000100),
                 range(0xFFFF0000, 1 << 32))  # fmt: skip
_MAX_CHUNKS = 1000
_W64_DATA = b"data\xf3\xac\xd3\x11"


class Patch(NamedTuple):
    """Bytes that a decoder must see in place of the file's own."""

    offset: int
    data: bytes


def read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def container(file: IO[bytes]) -> str | None:
    """Names a file's container from its content."""
    head = read_at(file, 0, HEAD_BYTES)
    tagged = head.startswith(b"ID3") and len(head) >= 10
    if tagged:
        size = sum(byte << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0), strict=True))
        head = read_at(file, 10 + size, HEAD_BYTES)
    if head.startswith(GZIP):
        return "capture" if _is_packed_capture(read_at(file, 0, 4096)) else None
    found = _SIGNATURE.match(head)
    return found.lastgroup if found else "mp3" if tagged else None


def _is_packed_capture(head: bytes) -> bool:
    try:
        found = _SIGNATURE.match(zlib.decompressobj(31).decompress(head, 4))
    except zlib.error:
        return False
    return found is not None and found.lastgroup == "capture"


def flac_frames(file: IO[bytes]) -> int:
    """Returns the length that a FLAC header declares; 0 means that it declares none."""
    head = read_at(file, 0, 26)
    return int.from_bytes(head[21:], "big") & (1 << 36) - 1 if head.startswith(b"fLaC") else 0


def is_chained_ogg(file: IO[bytes], size: int) -> bool:
    """Says whether an Ogg file ends in another stream than it starts with."""
    serial = read_at(file, 14, 4)
    tail = read_at(file, max(0, size - 65_536), 65_536)
    last = tail.rfind(b"OggS\0")
    return 0 <= last <= len(tail) - 18 and tail[last + 14 : last + 18] != serial


def check_length(file: IO[bytes], kind: str | None, size: int) -> Patch | None:
    """Raises if uncompressed audio ends early. Returns a patch if its length was left at zero."""
    if kind == "wav":
        return _check_wav(file, size)
    if kind == "aiff":
        if chunk := _find_chunk(file, b"SSND", "big"):
            _compare(*chunk, size)
    elif kind == "au" and size >= 12:
        start, length = struct.unpack(">II", read_at(file, 4, 8))
        _compare(start, length, size)
    elif kind == "w64":
        _check_w64(file, size)
    elif kind == "caf":
        _check_caf(file, size)
    elif kind == "nistsphere":
        _check_sphere(read_at(file, 0, 1024), size)
    return None


def _compare(start: int, length: int, size: int) -> None:
    if start + length > size and not any(length in span for span in _PLACEHOLDERS):
        raise truncated(length, max(0, size - start), "bytes of audio")


def _find_chunk(
    file: IO[bytes], wanted: bytes, order: Literal["big", "little"]
) -> tuple[int, int] | None:
    """Returns where a chunk's content starts, and its declared length."""
    at = 12
    for _ in range(_MAX_CHUNKS):
        head = read_at(file, at, 8)
        if len(head) < 8:
            break
        length = int.from_bytes(head[4:], order)
        if head[:4] == wanted:
            return at + 8, length
        at += 8 + length + length % 2
    return None


def _check_wav(file: IO[bytes], size: int) -> Patch | None:
    head = read_at(file, 0, 36)
    order: Literal["big", "little"] = "big" if head.startswith(b"RIFX") else "little"
    chunk = _find_chunk(file, b"data", order)
    if chunk is None:
        return None
    start, length = chunk
    if head[12:16] == b"ds64":
        length = int.from_bytes(head[28:], "little")
    elif length == 0 and size > start and not _is_chunk(read_at(file, start, 8), size - start):
        return Patch(start - 4, min(size - start, 0xFFFFFFFF).to_bytes(4, order))
    _compare(start, length, size)
    return None


def overlong_wav_audio(file: IO[bytes], size: int) -> tuple[int, int] | None:
    """Returns the start and length of a WAV's audio, if its header has no room to say so."""
    if size < _PLACEHOLDERS[0].start or read_at(file, 0, 4) != b"RIFF":
        return None
    start, length = _find_chunk(file, b"data", "little") or (size, 0)
    room = size - start
    if room <= length or _is_chunk(read_at(file, start + length + length % 2, 8), room - length):
        return None
    wrapped = length + (room - length >> 32 << 32)
    if not length or any(length in span for span in _PLACEHOLDERS):
        return start, room
    return (start, wrapped) if wrapped > length else None


def _check_w64(file: IO[bytes], size: int) -> None:
    at = 40
    for _ in range(_MAX_CHUNKS):
        head = read_at(file, min(at, size), 24)
        length = int.from_bytes(head[16:], "little")
        if len(head) < 24 or not 24 <= length < 1 << 62:
            return
        if head.startswith(_W64_DATA):
            # Some writers count the padding that they leave off the last chunk.
            _compare(at + 24, length - 24, size + -size % 8)
            return
        at += length + -length % 8


def _check_caf(file: IO[bytes], size: int) -> None:
    at = 8
    for _ in range(_MAX_CHUNKS):
        head = read_at(file, min(at, size), 12)
        # A length of -1 means the rest of the file.
        if len(head) < 12 or (length := int.from_bytes(head[4:], "big", signed=True)) < 0:
            return
        if head.startswith(b"data"):
            _compare(at + 12, length, size)
            return
        at += 12 + length


def _is_chunk(head: bytes, room: int) -> bool:
    return head[:4].rstrip().isalnum() and 8 + int.from_bytes(head[4:], "little") <= room


def _check_sphere(head: bytes, size: int) -> None:
    numbers = {name: int(value) for name, value in re.findall(rb"(\w+) -i (\d+)", head)}
    start = re.match(rb"NIST_1A\s+(\d+)", head)
    if start and b"shorten" not in head:
        length = numbers.get(b"sample_count", 0) * numbers.get(b"sample_n_bytes", 1)
        _compare(int(start[1]), length * numbers.get(b"channel_count", 1), size)
