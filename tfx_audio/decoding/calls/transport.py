"""From a captured frame to what UDP or TCP carried in it."""

import struct
from typing import Any, NamedTuple

import dpkt

_ETHERNET = 1
_LINKS: dict[int, Any] = {
    _ETHERNET: dpkt.ethernet.Ethernet,
    113: dpkt.sll.SLL,
    276: dpkt.sll2.SLL2,
}
# Loopback and raw IP: this many bytes, then an IP packet that names its own version.
_BARE_LINKS = {0: 4, 108: 4, 12: 0, 14: 0, 101: 0, 228: 0, 229: 0}
_RAW_IP, _VXLAN_PORT, _MOST_TUNNELS = 101, 4789, 4
_PLAIN = struct.Struct(">12x3s5xHxB2x4s4sHHH2x")

Address = tuple[bytes, int]


class Datagram(NamedTuple):
    """`is_whole` is False if the capture kept only the start of it."""

    source: Address
    target: Address
    data: bytes
    is_udp: bool = True
    is_whole: bool = True


def is_readable(link: int) -> bool:
    return link in _LINKS or link in _BARE_LINKS


def unwrap(link: int, frame: bytes) -> Datagram | None:
    """Returns the innermost datagram of a frame, through the tunnels that mirror traffic."""
    for _ in range(_MOST_TUNNELS):
        found = _unwrap_once(link, frame)
        if not isinstance(found, Datagram):
            if found is None:
                return None
            link, frame = found
        elif found.target[1] == _VXLAN_PORT and found.is_udp and found.data[:1] == b"\x08":
            link, frame = _ETHERNET, found.data[8:]
        else:
            return found
    return None


def _unwrap_once(link: int, frame: bytes) -> Datagram | tuple[int, bytes] | None:
    """Returns a datagram, or the link type and frame that a tunnel carries."""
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
    try:
        packet = _ip_packet(link, frame)
        while isinstance(getattr(packet, "data", None), dpkt.ip.IP | dpkt.ip6.IP6):
            packet = packet.data
        if isinstance(packet, dpkt.ip.IP | dpkt.ip6.IP6) and packet.p == dpkt.ip.IP_PROTO_GRE:
            return _in_gre(bytes(packet.data))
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


def _in_gre(packet: bytes) -> tuple[int, bytes] | None:
    """Reads GRE (RFC 2890), and the three types of ERSPAN inside it."""
    flags, kind = struct.unpack_from(">HH", packet)
    inner = packet[4 + 4 * (flags & 0xB000).bit_count() :]
    if kind == 0x88BE:
        # Type I has neither a sequence number nor a header.
        return _ETHERNET, inner[8:] if flags & 0x1000 else inner
    if kind == 0x22EB:
        return _ETHERNET, inner[20 if inner[11] & 1 else 12 :]
    link = {0x6558: _ETHERNET, 0x0800: _RAW_IP, 0x86DD: _RAW_IP}.get(kind)
    return None if link is None else (link, inner)


def _ip_packet(link: int, frame: bytes) -> Any:
    if link in _BARE_LINKS:
        packet = frame[_BARE_LINKS[link] :]
        return (dpkt.ip6.IP6 if packet[0] >> 4 == 6 else dpkt.ip.IP)(packet)
    parsed = _LINKS[link](frame)
    if getattr(parsed, "ethtype", None) == dpkt.ethernet.ETH_TYPE_8021Q:
        # dpkt reads a VLAN tag only after an Ethernet header.
        return dpkt.ethernet.Ethernet(bytes(12) + b"\x81\x00" + frame[parsed.__hdr_len__ :]).data
    return parsed.data
