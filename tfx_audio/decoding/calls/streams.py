"""A capture's audio streams as recordings."""

import collections
import dataclasses
import io
import itertools
from collections.abc import Iterator, Mapping
from typing import IO, Any, cast

import numpy as np

from tfx_audio.common.checks import KIB
from tfx_audio.common.errors import DecodeError
from tfx_audio.decoding.calls import codecs, joining, rtp, timeline
from tfx_audio.decoding.calls.codecs import Codec
from tfx_audio.decoding.calls.flows import Arrival, Flow, Flows, is_reverse
from tfx_audio.decoding.ffmpeg import gather
from tfx_audio.decoding.recording import Recording, check_limits, silence

_SAMPLED_PACKETS = 100
_EVENT_BYTES = 4


@dataclasses.dataclass(eq=False)
class _Stream:
    flow: Flow
    recording: Recording
    start: float
    end: float
    is_usable: bool


def open_recordings(
    file: IO[bytes], block_bytes: int, payload_types: Mapping[int, str] | None, join_calls: bool
) -> list[Recording]:
    """Returns a recording for each stream and codec. An unusable one raises when read."""
    chosen = codecs.chosen_types(payload_types)
    if isinstance(file, io.FileIO):
        buffered = io.BufferedReader(file, 64 * KIB)
        try:
            flows = Flows(cast(IO[bytes], buffered))
        finally:
            buffered.detach()
    else:
        flows = Flows(file)
    streams = [
        stream
        for flow in flows.distinct()
        for kind in flow.media
        if (stream := _stream(flows, flow, kind, chosen, block_bytes))
    ]
    if not streams and flows.unread_link is not None:
        raise DecodeError(
            f"its link type, {flows.unread_link}, is not one that we read. Capture on a wired or "
            "virtual interface.",
            "no-rtp",
        )
    if not streams:
        raise DecodeError(
            "it has no RTP audio stream, or has it in a tunnel that we do not read. Capture the "
            "call's media as plain UDP.",
            "no-rtp",
        )
    uses = collections.Counter[str]()
    for recording in (stream.recording for stream in streams):
        uses[recording.name] += 1
        if uses[recording.name] > 1:
            recording.name += f"-{uses[recording.name]}"
        if flows.unread_link is not None:
            recording.warnings.append(
                ("unread-link", "Frames of a link type that we do not read were skipped")
            )
        if flows.is_cut_short:
            recording.warnings.append(
                ("cut-capture", "Cut off inside a packet; what came before was kept")
            )
    return list(_joined(streams)) if join_calls else [stream.recording for stream in streams]


def _stream(
    flows: Flows, flow: Flow, kind: int, chosen: dict[int, str], block_bytes: int
) -> _Stream | None:
    media = flow.media[kind] or flows.sessions.media(flow.source, flow.target, kind)
    described = next((m.formats[kind] for m in media if m.formats.get(kind)), None)
    name = chosen.get(kind) or described or codecs.STATIC_TYPES.get(kind)
    codec = Codec.named(name or f"type-{kind}")
    sample = list(itertools.islice(flows.arrivals(flow, kind), _SAMPLED_PACKETS))
    is_video = (
        kind in codecs.VIDEO_TYPES
        or codec.clock == 90_000
        or (media and kind not in chosen and all(m.kind != "audio" for m in media))
    )
    is_event = not name and all(len(payload) == _EVENT_BYTES for *_, payload in sample)
    if is_video or is_event or codec.name in codecs.NOT_SPEECH or not (sample or flow.partial):
        return None
    if codec.name == "g722" and _counts_every_sample(sample):
        codec = dataclasses.replace(codec, clock=codec.rate)
    ssrc = f"{flow.ssrc:#010x}"
    features: dict[str, Any] = {
        "ssrc": ssrc,
        "loss": float(np.float32(flow.lost / (flow.lost + flow.packets))),
    }
    recording = Recording(8000, 1, codec.name, iter(()), ssrc, features)
    try:
        _check(
            flow,
            kind,
            codec,
            sample,
            is_encrypted=bool(media) and all(m.is_encrypted for m in media),
        )
    except DecodeError as error:
        recording.blocks = _failing(error)
        return _Stream(flow, recording, 0, 0, is_usable=False)
    recording.rate, recording.channels = codec.rate, codec.channels
    recording.blocks = gather(_samples(flows, flow, kind, codec, recording), block_bytes)
    return _Stream(flow, recording, sample[0][0], flow.last_arrival, is_usable=True)


def _counts_every_sample(sample: list[Arrival]) -> bool:
    """G.722's clock should tick once for each byte, but some phones tick for each sample."""
    doubled = sum(
        rtp.difference(b[2], a[2], 32) == 2 * len(a[3]) * rtp.difference(b[1], a[1], 16)
        for a, b in itertools.pairwise(sample)
    )
    return 2 * doubled > len(sample)


def _check(
    flow: Flow, kind: int, codec: Codec, sample: list[Arrival], *, is_encrypted: bool
) -> None:
    if 2 * flow.partial > flow.packets or not sample:
        raise DecodeError(
            "only the start of each packet was captured. Capture with -s 0.", "truncated"
        )
    if not is_encrypted and not codec.is_known:
        raise DecodeError(
            f"its codec, {codec.name}, is not one that we decode. If payload type {kind} is "
            f"one that we do, name it with payload_types (--payload-types {kind}=opus).",
            "unknown-codec",
        )
    check_limits(codec.rate, codec.channels)
    # With no signalling to say so, SRTP shows in its tag: payloads too long for their time.
    misfits = [
        (ticks := codec.ticks(a[3])) is None or 0 < rtp.difference(b[2], a[2], 32) < ticks
        for a, b in itertools.pairwise(sample)
    ]
    if is_encrypted or sum(misfits) > 0.3 * len(misfits):
        doubt = (
            ""
            if is_encrypted
            else f", or is not {codec.name}: its payloads do not fit their timestamps"
        )
        raise DecodeError(
            f"it is encrypted (SRTP){doubt}. Capture it where it is in the clear.", "encrypted"
        )


def _failing(error: DecodeError) -> Iterator[np.ndarray]:
    yield from ()
    raise error


def _samples(
    flows: Flows, flow: Flow, kind: int, codec: Codec, recording: Recording
) -> Iterator[np.ndarray]:
    decode, per_tick = codec.decoder(), codec.rate // codec.clock
    origin, written, failed = None, 0, flow.partial > 0
    for place, payload in timeline.in_order(flows.arrivals(flow, kind), codec.clock):
        samples = None if codec.ticks(payload) is None else decode(payload)
        failed |= samples is None
        if samples is None or not len(samples):
            continue
        origin = place if origin is None else origin
        # A packet that would overlap the one before follows it instead.
        gap = (place - origin) * per_tick - written
        if gap > 0:
            check_limits(codec.rate, codec.channels, written + gap)
            yield from silence(gap, codec.channels, samples.dtype)
        written += max(gap, 0) + len(samples)
        yield samples
    if failed:
        recording.warnings.append(
            ("bad-packets", "Packets that could not be decoded became silence")
        )


def _joined(streams: list[_Stream]) -> Iterator[Recording]:
    waiting = list(streams)
    while waiting:
        one = waiting.pop(0)
        if not one.is_usable:
            yield one.recording
            continue
        other = next(
            (
                s
                for s in waiting
                if s.is_usable
                and is_reverse(one.flow, s.flow)
                and s.start <= one.end
                and one.start <= s.end
            ),
            None,
        )
        if other:
            waiting.remove(other)
        sides = sorted(filter(None, (one, other)), key=lambda side: side.start)
        yield joining.join([(side.recording, side.start - sides[0].start) for side in sides])
