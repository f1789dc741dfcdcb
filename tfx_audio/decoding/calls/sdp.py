"""What a call's signalling says of its media (RFC 8866)."""

import contextlib
import ipaddress
import re
from typing import NamedTuple

from tfx_audio.decoding.calls.transport import Address

_LINE = re.compile(
    rb"(?m)^(?:m=(?P<media>\w+) +(?P<port>\d{1,5})\S* +(?P<profile>\S+)"
    rb"(?P<types>(?: +\d{1,3}\b){0,128})"
    rb"|c=IN IP[46] +(?P<host>[0-9a-fA-F.:]{2,45})"
    rb"|a=rtpmap: *(?P<type>\d{1,3}) +(?P<format>[\w.-]{1,32}/\d{1,6}(?:/\d{1,2})?))"
)
_MOST_REMEMBERED = 40_000
_FIRST_DYNAMIC = 35


class Media(NamedTuple):
    """One m= section. `formats` maps its payload types to names such as "opus/48000/2", or ""."""

    kind: str
    is_encrypted: bool
    formats: dict[int, str]


def parse(text: bytes) -> list[tuple[Address, Media]]:
    """Returns each section with where it wants its packets; the host is empty if unknown."""
    found: list[tuple[Address, Media]] = []
    session_host = b""
    for line in _LINE.finditer(text):
        if line["media"]:
            formats = dict.fromkeys(map(int, line["types"].split()), "")
            media = Media(
                line["media"].decode().lower(), b"SAVP" in line["profile"].upper(), formats
            )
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
    """The latest media of each kind offered at each address."""

    def __init__(self) -> None:
        self._media: dict[Address, dict[str, Media]] = {}

    def read(self, text: bytes) -> None:
        for (host, port), media in parse(text):
            if media.kind not in ("audio", "video"):
                continue
            # Also by port alone, since address translation changes the host on the way.
            for address in ((host, port), (b"", port)):
                kinds = self._media[address] = self._media.pop(address, {})
                earlier = kinds.get(media.kind, media).formats
                named = {n: name or earlier.get(n, "") for n, name in media.formats.items()}
                kinds[media.kind] = media._replace(formats=earlier | named)
            while len(self._media) > _MOST_REMEMBERED:
                del self._media[next(iter(self._media))]

    def media(self, source: Address, target: Address, payload_type: int) -> list[Media]:
        """Returns the sections for a flow. The receiver's is first, as it numbers the types."""
        if exact := self._at(target, source):
            listing = [media for media in exact if payload_type in media.formats]
            return listing or [media for media in exact if media.kind == "audio"]
        # This may be another host's call, so it only explains a type that has no fixed meaning,
        # and the payloads must show whether they are encrypted.
        by_port = self._at((b"", target[1]), (b"", source[1]))
        listing = [
            m for m in by_port if payload_type >= _FIRST_DYNAMIC and payload_type in m.formats
        ]
        listing.sort(key=lambda media: media.kind != "audio")
        return [media._replace(is_encrypted=False) for media in listing]

    def _at(self, *addresses: Address) -> list[Media]:
        return [media for at in addresses for media in self._media.get(at, {}).values()]
