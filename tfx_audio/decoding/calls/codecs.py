"""The codecs of telephony, a packet at a time."""

import dataclasses
import functools
import io
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import soundfile

from tfx_audio.common.errors import OptionError
from tfx_audio.decoding import ffmpeg

# RFC 3551.
STATIC_TYPES = {0: "pcmu/8000", 3: "gsm/8000", 4: "g723/8000", 8: "pcma/8000", 9: "g722/8000",
                10: "l16/44100/2", 11: "l16/44100", 13: "cn/8000",
                18: "g729/8000", 19: "cn/8000"}  # fmt: skip
VIDEO_TYPES = range(24, 35)
NOT_SPEECH = ("cn", "telephone-event", "tone")

_FFMPEG_NAMES = {"g722": "g722", "g729": "g729", "g723": "g723_1", "gsm": "gsm", "opus": "opus"}
_NAMES = ("pcmu", "pcma", "l16", *_FFMPEG_NAMES)
_ALIASES = {"g729a": "g729", "g729b": "g729", "g7231": "g723"}
_OPUS_FRAME_TICKS = [480, 960, 1920, 2880] * 3 + [480, 960] * 2 + [120, 240, 480, 960] * 4


@dataclasses.dataclass(frozen=True)
class Codec:
    """`clock` counts a stream's timestamps. It is the sample rate too, except in G.722."""

    name: str
    clock: int
    channels: int

    @classmethod
    def named(cls, text: str) -> "Codec":
        """Reads a name in SDP's form, such as "L16/16000/2". The numbers may be left out."""
        name, *numbers = text.lower().split("/")
        name = name.replace(".", "")
        name = _ALIASES.get(name, name)
        if name in _FFMPEG_NAMES:
            return cls(name, 48_000 if name == "opus" else 8000, 1)
        clock, channels = [*map(int, numbers), *(8000, 1)[len(numbers) :]]
        return cls(name, clock, channels)

    @property
    def is_known(self) -> bool:
        return self.name in _NAMES

    @property
    def rate(self) -> int:
        return 16_000 if self.name == "g722" else self.clock

    def ticks(self, payload: bytes) -> int | None:
        """Returns how long a payload lasts on the clock; None if it cannot be this codec's."""
        size = len(payload)
        if self.name == "opus":
            count = (1, 2, 2, payload[1] & 63 if size > 1 else 0)[payload[0] & 3]
            ticks = count * _OPUS_FRAME_TICKS[payload[0] >> 3]
            return ticks if 0 < ticks <= 5760 else None
        if self.name == "g723":
            at = count = 0
            while at < size:
                at, count = at + (24, 20, 4, 1)[payload[at] & 3], count + 1
            return 240 * count if at == size else None
        if self.name == "g729":
            return 80 * (size // 10) if size % 10 in (0, 2) else None
        if self.name == "gsm":
            return 160 * (size // 33) if size % 33 == 0 and payload[0] >> 4 == 13 else None
        width = self.channels * (2 if self.name == "l16" else 1)
        if self.name == "g722":
            return size * self.clock // 8000
        return size // width if size % width == 0 else None

    def decoder(self) -> Callable[[bytes], np.ndarray | None]:
        """Returns a function from a valid payload to [frames, channels], or None if it fails."""
        if self.name == "l16":
            return lambda data: (
                np.frombuffer(data, ">i2").astype(np.int16).reshape(-1, self.channels)
            )
        if self.name in ("pcmu", "pcma"):
            table = _g711_table("ULAW" if self.name == "pcmu" else "ALAW")
            return lambda data: table.take(np.frombuffer(data, np.uint8)).reshape(-1, self.channels)
        av = ffmpeg.import_av(f"its codec, {self.name},")
        context = av.CodecContext.create(_FFMPEG_NAMES[self.name], "r")
        context.sample_rate, context.layout = self.rate, "mono"
        return functools.partial(self._decode, av, context)

    def _decode(self, av: Any, context: Any, payload: bytes) -> np.ndarray | None:
        if self.name == "g729":
            # FFmpeg has no use for the two-byte frame that describes silence.
            payload = payload[: len(payload) // 10 * 10]
        try:
            # An empty packet would end the stream.
            frames = context.decode(av.Packet(payload)) if payload else []
        except av.FFmpegError:
            return None
        arrays = [ffmpeg.to_array(frame) for frame in frames]
        return np.concatenate(arrays) if arrays else np.zeros((0, 1), np.int16)


@functools.cache
def _g711_table(law: str) -> np.ndarray:
    every_byte = io.BytesIO(bytes(range(256)))
    return soundfile.read(
        every_byte, dtype="int16", format="RAW", subtype=law, samplerate=8000, channels=1
    )[0]


def chosen_types(payload_types: Mapping[Any, str] | None) -> dict[int, str]:
    """Checks the `payload_types` option."""
    chosen = {}
    for number, name in (payload_types or {}).items():
        is_sound = (
            str(number).isdecimal()
            and int(number) < 128
            and re.fullmatch(r"[\w.-]+(/\d+){0,2}", str(name))
        )
        if not (is_sound and Codec.named(name).name in (*_NAMES, *NOT_SPEECH)):
            raise OptionError(
                f"payload_types has {number}={name}; give a number up to 127 and one of "
                f"{', '.join(_NAMES)}, as in 96=opus or 97=l16/16000."
            )
        chosen[int(number)] = name
    return chosen
