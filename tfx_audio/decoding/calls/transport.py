"""From a captured frame to what UDP or TCP carried in it."""

import struct
from typing import Any, NamedTuple

import dpkt

from tfx_audio.common.errors import DecodeError

_ETHERNET = 1
_LINKS: dict[int, Any] = {
    _ETHERNET: dpkt.ethernet.Ethernet,
    113: dpkt.sll.SLL,
    276: dpkt.sll2.SLL2,
}
# Loopback and raw IP: this many bytes, then an IP packet that names its own version.
_BARE_LINKS = {0: 4, 108: 4, 12: 0, 14: 0, 101: 0, 228: 0, 229: 0}
_PLAIN = struct.Struct(">12x3s5xHxB2x4s4sHHH2x")

Address = tuple[bytes, int]


class Datagram(NamedTuple):
    """`is_whole` is False if the capture kept only the start of it."""

    source: Address
    target: Address
    data: bytes
    is_udp: bool = True
    is_whole: bool = True


def unwrap(link: int, frame: bytes) -> Datagram | None:
    # Nearly every frame is UDP in plain IPv4 on Ethernet, which dpkt takes ten times as long over.
    if link == _ETHERNET and len(frame) >= _PLAIN.size:
        kind, fragment, protocol, source, target, from_port, to_port, size = _PLAIN.unpack_from(
            frame
        )
        if kind == b"\x08\x00\x45" and protocol == 17 and not fragment & 0x3FFF:
            data = frame[_PLAIN.size : _PLAIN.size + size - 8]
            return Datagram(
                (source, from_port), (target, to_port), data, True, len(data) == size - 8
            )
    if link not in _LINKS and link not in _BARE_LINKS:
        raise DecodeError(
            f"its link type, {link}, is not one that we read. Capture on a wired or virtual "
            "interface.",
            "no-rtp",
        )
    try:
        packet = _ip_packet(link, frame)
    # dpkt lets each of these out on a malformed frame.
    except (
        dpkt.Error,
        struct.error,
        IndexError,
        AttributeError,
        KeyError,
        ValueError,
        RecursionError,
    ):
        return None
    inner = getattr(packet, "data", None)
    if not isinstance(packet, dpkt.ip.IP | dpkt.ip6.IP6) or not isinstance(
        inner, dpkt.udp.UDP | dpkt.tcp.TCP
    ):
        return None
    source, target, data = (packet.src, inner.sport), (packet.dst, inner.dport), bytes(inner.data)
    if isinstance(inner, dpkt.tcp.TCP):
        return Datagram(source, target, data, is_udp=False)
    return Datagram(source, target, data[: inner.ulen - 8], is_whole=len(data) >= inner.ulen - 8)


def _ip_packet(link: int, frame: bytes) -> Any:
    if link in _BARE_LINKS:
        packet = frame[_BARE_LINKS[link] :]
        return (dpkt.ip6.IP6 if packet[0] >> 4 == 6 else dpkt.ip.IP)(packet)
    parsed = _LINKS[link](frame)
    if getattr(parsed, "ethtype", None) == dpkt.ethernet.ETH_TYPE_8021Q:
        # dpkt reads a VLAN tag only after an Ethernet header.
        return dpkt.ethernet.Ethernet(bytes(12) + b"\x81\x00" + frame[parsed.__hdr_len__ :]).data
    return parsed.data
