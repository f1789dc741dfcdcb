"""What a call's signalling says of its media (RFC 8866)."""

import contextlib
import ipaddress
import re
from typing import NamedTuple

from tfx_audio.decoding.calls.transport import Address

_LINE = re.compile(
    rb"(?m)^(?:m=(?P<media>\w+) +(?P<port>\d{1,5})\S* +(?P<profile>\S+)"
    rb"|c=IN IP[46] +(?P<host>[0-9a-fA-F.:]{2,45})"
    rb"|a=rtpmap: *(?P<type>\d{1,3}) +(?P<format>[\w.-]{1,32}/\d{1,6}(?:/\d{1,2})?))"
)
_MOST_REMEMBERED = 20_000


class Media(NamedTuple):
    """One m= section. `formats` maps payload types to names such as "opus/48000/2"."""

    kind: str
    is_encrypted: bool
    formats: dict[int, str]


def parse(text: bytes) -> list[tuple[Address, Media]]:
    """Returns each section with where it wants its packets; the host is empty if unknown."""
    found: list[tuple[Address, Media]] = []
    session_host = b""
    for line in _LINE.finditer(text):
        if line["media"]:
            media = Media(line["media"].decode().lower(), b"SAVP" in line["profile"].upper(), {})
            found.append(((session_host, int(line["port"])), media))
        elif line["host"]:
            with contextlib.suppress(ValueError):
                host = ipaddress.ip_address(line["host"].decode()).packed
                if found:
                    found[-1] = ((host, found[-1][0][1]), found[-1][1])
                else:
                    session_host = host
        elif found:
            found[-1][1].formats[int(line["type"])] = line["format"].decode()
    return found


class Sessions:
    """The latest media offered at each address."""

    def __init__(self) -> None:
        self._media: dict[Address, Media] = {}

    def read(self, text: bytes) -> None:
        for (host, port), media in parse(text):
            # Also by port alone, since address translation changes the host on the way.
            for address in ((host, port), (b"", port)):
                earlier = self._media.pop(address, media)
                self._media[address] = media._replace(formats=earlier.formats | media.formats)
            while len(self._media) > _MOST_REMEMBERED:
                del self._media[next(iter(self._media))]

    def media(self, source: Address, target: Address) -> list[Media]:
        """Returns what describes a flow, the most telling first: the receiver numbers the types."""
        exact = [self._media[a] for a in (target, source) if a in self._media]
        return exact or [
            self._media[a] for a in ((b"", target[1]), (b"", source[1])) if a in self._media
        ]
