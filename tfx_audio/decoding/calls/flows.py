"""Sorts a capture's RTP packets into flows in one pass, keeping their payloads on disk."""

import collections
import dataclasses
import itertools
import weakref
import zlib
from collections.abc import Iterator
from typing import IO

from tfx_audio.common.checks import KIB, MIB
from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding.calls import capture, rtp, sdp, transport
from tfx_audio.decoding.calls.transport import Address, Datagram
from tfx_audio.storage import scratch

MAX_FLOWS = 10_000

# Other UDP can look like RTP. A flow is accepted once its sequence numbers have risen twice.
_STEPS_TO_BELIEVE, _LONGEST_STEP = 2, 100
_HELD_EACH, _LARGEST_HELD = 8, 8 * KIB
# Room for two packets of every flow that the limit allows, with what Python adds to each.
_CANDIDATE_BYTES, _PACKET_OVERHEAD = 24 * MIB, 400
_MARKS_KEPT = 32
_WRITE_BYTES = 256 * KIB

# Arrival, sequence number, timestamp, payload.
Arrival = tuple[float, int, int, bytes]
_Key = tuple[int, Address, Address]
_Held = list[tuple[float, rtp.Packet, bool]]


@dataclasses.dataclass(eq=False)
class Flow:
    """The packets of one SSRC from one address to another.

    Attributes:
        media: For each payload type, what the signalling had said when it first came.
        marks: The lowest hashes of its packets: a sample that a relayed copy would share.
    """

    number: int
    ssrc: int
    source: Address
    target: Address
    media: dict[int, list[sdp.Media]] = dataclasses.field(default_factory=dict)
    marks: set[int] = dataclasses.field(default_factory=set)
    highest_mark: int = 1 << 32
    packets: int = 0
    partial: int = 0
    lost: int = 0
    last_arrival: float = 0.0
    highest: int | None = None
    # Bit n is set if the packet n before the highest has come.
    recent: int = 0

    def mark(self, packet_hash: int) -> None:
        if packet_hash < self.highest_mark:
            self.marks.add(packet_hash)
            if len(self.marks) > _MARKS_KEPT:
                self.highest_mark = max(self.marks)
                self.marks.remove(self.highest_mark)

    def count(self, sequence: int) -> None:
        step = 1 if self.highest is None else rtp.difference(sequence, self.highest, 16)
        if not -64 < step < 3000:
            step, self.recent = 1, 0  # The sender started its numbers again.
        if step > 0:
            self.lost += step - 1
            self.highest, self.recent = sequence, (self.recent << step | 1) & (1 << 64) - 1
        elif self.recent >> -step & 1:
            return
        else:
            self.lost, self.recent = max(0, self.lost - 1), self.recent | 1 << -step
        self.packets += 1


class Flows:
    """Reads a whole capture.

    Attributes:
        is_cut_short: Whether the file ends inside a packet.
        unread_link: A link type whose frames were skipped, if there was one.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.sessions = sdp.Sessions()
        self.is_cut_short = False
        self.unread_link: int | None = None
        self._candidate_bytes = 0
        self._flows: dict[_Key, Flow] = {}
        self._candidates = collections.OrderedDict[_Key, _Held]()
        self._db = scratch.database(
            "CREATE TABLE packets (flow, type, arrival, sequence, timestamp, payload)"
        )
        weakref.finalize(self, self._db.close)
        self._unwritten: list[tuple[object, ...]] = []
        self._unwritten_bytes = 0
        try:
            for arrival, link, frame in capture.frames(file):
                if not transport.is_readable(link):
                    self.unread_link = link
                elif datagram := transport.unwrap(link, frame):
                    self._take(arrival, datagram)
        except capture.CutShortError:
            self.is_cut_short = True
        self._write()
        self._db.execute("CREATE INDEX by_flow ON packets (flow, type)")

    def distinct(self) -> list[Flow]:
        """Returns the flows in order of appearance, with the fullest copy of each relayed one."""
        kept: dict[int, list[Flow]] = collections.defaultdict(list)
        for flow in sorted(self._flows.values(), key=lambda flow: -flow.packets):
            if not any(2 * len(flow.marks & f.marks) > len(flow.marks) for f in kept[flow.ssrc]):
                kept[flow.ssrc].append(flow)
        return sorted(
            (flow for flows in kept.values() for flow in flows), key=lambda flow: flow.number
        )

    def arrivals(self, flow: Flow, payload_type: int) -> Iterator[Arrival]:
        query = (
            "SELECT arrival, sequence, timestamp, payload FROM packets WHERE flow = ? AND type = "
            "? ORDER BY rowid"
        )
        return self._db.execute(query, (flow.number, payload_type))

    def _take(self, arrival: float, datagram: Datagram) -> None:
        packet = rtp.parse(datagram.data) if datagram.is_udp else None
        if packet is None:
            if b"m=" in datagram.data:
                self.sessions.read(datagram.data)
            return
        key = packet.ssrc, datagram.source, datagram.target
        if flow := self._flows.get(key):
            self._store(flow, arrival, packet, datagram.is_whole)
        elif len(packet.payload) <= _LARGEST_HELD:
            held = [
                *self._release(key)[1 - _HELD_EACH :],
                (arrival, packet, datagram.is_whole),
            ]
            steps = (
                rtp.difference(b[1].sequence, a[1].sequence, 16)
                for a, b in itertools.pairwise(held)
            )
            if sum(0 < step <= _LONGEST_STEP for step in steps) < _STEPS_TO_BELIEVE:
                self._candidates[key] = held
                self._candidate_bytes += _bytes_of(held)
                while self._candidate_bytes > _CANDIDATE_BYTES:
                    self._release(next(iter(self._candidates)))
                return
            if len(self._flows) == MAX_FLOWS:
                raise DecodeError(
                    f"it has over {MAX_FLOWS:,} RTP streams, which is the limit. Split it.", "limit"
                )
            flow = self._flows[key] = Flow(len(self._flows), *key)
            for earlier in held:
                self._store(flow, *earlier)

    def _release(self, key: _Key) -> _Held:
        held = self._candidates.pop(key, [])
        self._candidate_bytes -= _bytes_of(held)
        return held

    def _store(self, flow: Flow, arrival: float, packet: rtp.Packet, is_whole: bool) -> None:
        _, kind, sequence, timestamp, payload = packet
        flow.count(sequence)
        flow.last_arrival = arrival
        if kind not in flow.media:
            flow.media[kind] = self.sessions.media(flow.source, flow.target, kind)
        flow.mark(zlib.crc32(payload, timestamp ^ sequence))
        flow.partial += not is_whole
        if payload and is_whole:
            self._unwritten.append((flow.number, kind, arrival, sequence, timestamp, payload))
            self._unwritten_bytes += len(payload) + 200
            if self._unwritten_bytes > _WRITE_BYTES:
                self._write()

    def _write(self) -> None:
        self._db.executemany("INSERT INTO packets VALUES (?, ?, ?, ?, ?, ?)", self._unwritten)
        self._unwritten, self._unwritten_bytes = [], 0


def _bytes_of(held: _Held) -> int:
    return sum(len(packet.payload) + _PACKET_OVERHEAD for _, packet, _ in held)


def is_reverse(one: Flow, other: Flow) -> bool:
    return (one.source, one.target) == (other.target, other.source)
