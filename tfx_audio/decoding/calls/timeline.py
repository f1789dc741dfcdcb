"""Gives each packet of a stream its place in time."""

import heapq
from collections.abc import Iterable, Iterator

from tfx_audio.decoding.calls.flows import Arrival
from tfx_audio.decoding.calls.rtp import difference

# A timestamp is accepted while it is no further ahead of the arrival time than this, and a packet
# is taken for a late one while it is no further behind.
_SLACK_SECONDS = 2
# When the timestamp has jumped, the capture's clock may have too.
_LONGEST_GUESSED_GAP_SECONDS = 60
_REORDERED_PACKETS = 256


def in_order(arrivals: Iterable[Arrival], clock: int) -> Iterator[tuple[int, bytes]]:
    """Yields each distinct payload with its place in ticks, in order of place."""
    waiting: list[tuple[int, int, bytes]] = []
    for number, (place, payload) in enumerate(_placed(arrivals, clock)):
        heapq.heappush(waiting, (place, number, payload))
        if len(waiting) > _REORDERED_PACKETS:
            yield heapq.heappop(waiting)[::2]
    yield from (item[::2] for item in sorted(waiting))


def _placed(arrivals: Iterable[Arrival], clock: int) -> Iterator[tuple[int, bytes]]:
    slack = _SLACK_SECONDS * clock
    seen: dict[int, tuple[int, bytes]] = {}
    # `lag` is how much later than its timestamp the newest packet came.
    place, lag = 0, 0.0
    newest: Arrival | None = None
    for packet in arrivals:
        arrival, sequence, timestamp, payload = packet
        newest = newest or packet
        ticks = difference(timestamp, newest[2], 32)
        is_behind = ticks <= 0 and difference(sequence, newest[1], 16) <= 0 and ticks > -slack
        if is_behind and seen.get(sequence) == (timestamp, payload):
            continue
        if is_behind and sequence not in seen:
            yield place + ticks, payload
        else:
            elapsed = max(0.0, arrival - newest[0]) * clock
            if not 0 <= ticks <= elapsed + lag + slack:
                ticks = round(min(elapsed, _LONGEST_GUESSED_GAP_SECONDS * clock))
                seen.clear()
                lag = 0.0
            else:
                lag = max(0.0, lag + elapsed - ticks)
            place, newest = place + ticks, packet
            yield place, payload
        seen[sequence] = timestamp, payload
        if len(seen) > _REORDERED_PACKETS:
            del seen[next(iter(seen))]
