"""Decodes with PyAV, for what libsndfile cannot open."""

import itertools
from collections.abc import Iterator
from types import ModuleType
from typing import IO, Any, NamedTuple

import numpy as np

from tfx_audio.common.errors import NEEDS_EXTRA, DecodeError, MissingExtraError, import_extra
from tfx_audio.decoding.guarded import GuardedFile, library_call
from tfx_audio.decoding.recording import Recording, check_limits, silence, truncated

SKIPPED_FRAMES = ("skipped-frames", "Frames that were not audio were skipped")
# These state each packet's time. The others count it from the packets, or round it coarsely.
_TIMED_CONTAINERS = ("matroska", "mov", "mpegts", "mpeg", "flv")
_LEAST_GAP_SECONDS, _LONGEST_GAP_SECONDS = 0.05, 3600


class _Decoded(NamedTuple):
    """`time` is in seconds from the start of playing, if the container states it."""

    codec: str
    frame: Any
    time: float | None


def import_av(needed_for: str) -> ModuleType:
    try:
        return import_extra("av", extra="av", needed_for=needed_for)
    except MissingExtraError as error:
        raise DecodeError(str(error), NEEDS_EXTRA) from None


def open_recording(file: IO[bytes], container: str, exact: int, block_bytes: int) -> Recording:
    """Opens the default audio track. `exact` is a declared length to insist on, or 0."""
    av = import_av(f"this {container} file")
    warnings: list[tuple[str, str]] = []
    frames = _guarded(_frames(av, file, container, warnings))
    first = next(frames, None)
    if first is None:
        raise DecodeError("no audio can be decoded from it. Check that it plays.")
    codec, frame, _ = first
    rate, channels = frame.sample_rate, len(frame.layout.channels)
    check_limits(rate, channels, exact)
    arrays = _placed(itertools.chain([first], frames), rate, channels, warnings)
    blocks = _gathered(arrays, exact, block_bytes)
    return Recording(rate, channels, codec, blocks, warnings=warnings)


def to_array(frame: Any) -> np.ndarray:
    """Returns a frame's samples as [frames, channels], int16 or float32."""
    name, channels = frame.format.name.removesuffix("p"), len(frame.layout.channels)
    dtype = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}[name]
    if frame.format.is_planar:
        planes = [np.frombuffer(plane, dtype, frame.samples) for plane in frame.planes[:channels]]
        samples = np.stack(planes, axis=1)
    else:
        samples = np.frombuffer(frame.planes[0], dtype, frame.samples * channels)
        samples = samples.reshape(-1, channels).copy()
    if name == "u8":
        return (samples.astype(np.int16) - 128) * np.int16(256)
    if name in ("s32", "s64"):
        return (samples / 2.0 ** (8 * samples.itemsize - 1)).astype(np.float32)
    return samples if name == "s16" else samples.astype(np.float32, copy=False)


def _guarded(frames: Iterator[_Decoded]) -> Iterator[_Decoded]:
    with library_call():
        yield from frames


def _frames(
    av: ModuleType, file: IO[bytes], container: str, warnings: list[tuple[str, str]]
) -> Iterator[_Decoded]:
    guard = GuardedFile(file)
    file.seek(0)
    skipped = 0
    try:
        with open_container(av, guard, container) as opened:
            stream = default_track(opened)
            if len(opened.streams.audio) > 1:
                warnings.append(("tracks", "Only the default audio track was read"))
            # A picture may start before its sound, and times are read off the picture.
            origin = (opened.start_time or 0) / av.time_base if opened.streams.video else None
            codec, packets = stream.codec_context.codec.canonical_name, 0
            for packet in opened.demux(stream):
                guard.check()
                if not packets and (container, codec) == ("matroska", "opus"):
                    _fix_pre_skip(packet, stream.codec_context.extradata or b"")
                packets += packet.size > 0
                try:
                    decoded = packet.decode()
                except av.InvalidDataError:
                    # These resynchronise, and joined files have tags between their frames.
                    if container not in ("mp3", "aac", "mpegts", "mpeg"):
                        raise
                    skipped += 1
                    continue
                for frame in decoded:
                    time = frame.time if container in _TIMED_CONTAINERS else None
                    origin = time if origin is None else origin
                    yield _Decoded(codec, frame, None if time is None else time - origin)
            # An edit list may hide a few packets at either end.
            if container == "mov" and packets < stream.frames - 4:
                raise truncated(stream.frames, packets, "packets")
    except (av.FFmpegError, EOFError) as error:
        guard.check()
        raise DecodeError(
            f"it is damaged, or in a form of {container} that FFmpeg does not read "
            f"({getattr(error, 'strerror', error)}). Copy it again, or convert it to WAV or FLAC."
        ) from None
    guard.check()
    if skipped:
        warnings.append(SKIPPED_FRAMES)


def open_container(av: ModuleType, file: GuardedFile, container: str) -> Any:
    # With the demuxer named and no protocol allowed, a file cannot make FFmpeg open another.
    return av.open(file, "r", container, {"protocol_whitelist": "none"}, metadata_errors="ignore")


def default_track(opened: Any) -> Any:
    tracks = opened.streams.audio
    marked = (track for track in tracks if track.disposition & type(track.disposition).default)
    track = next(marked, tracks[0] if tracks else None)
    if track is None or track.codec_context is None:
        raise DecodeError("it has no audio stream that FFmpeg knows. Check that it plays.")
    return track


def _placed(
    frames: Iterator[_Decoded], rate: int, channels: int, warnings: list[tuple[str, str]]
) -> Iterator[np.ndarray]:
    """Fills gaps in the timestamps with silence, so that a time means what it does in a player."""
    written, closed = 0, 0.0
    for _, frame, time in frames:
        samples = _conformed(frame, rate, channels)
        gap = 0.0 if time is None else time - closed - written / rate
        if gap > _LEAST_GAP_SECONDS:
            if gap > _LONGEST_GAP_SECONDS:
                closed += gap
                warning = ("timestamp-jump", "A jump of over an hour in the timestamps was closed")
            else:
                yield from silence(round(gap * rate), channels, samples.dtype)
                written += round(gap * rate)
                warning = ("timestamp-gap", "Gaps in the timestamps became silence")
            warnings += [warning] * (warning not in warnings)
        written += len(samples)
        yield samples


def _fix_pre_skip(packet: Any, opus_head: bytes) -> None:
    """FFmpeg counts the encoder's delay at the source's rate, but skips it at Opus's 48 kHz."""
    if len(opus_head) >= 12 and packet.has_sidedata("skip_samples"):
        skip = packet.get_sidedata("skip_samples")
        skip.update(opus_head[10:12] + bytes(2) + bytes(skip)[4:])
        packet.set_sidedata(skip)


def _conformed(frame: Any, rate: int, channels: int) -> np.ndarray:
    if frame.sample_rate != rate:
        raise DecodeError(
            f"its sample rate changes from {rate:,} to {frame.sample_rate:,} Hz part-way. "
            "Split it there, or convert it to WAV or FLAC."
        )
    samples = to_array(frame)
    if samples.shape[1] != channels:
        mixed = samples.mean(axis=1, keepdims=True).astype(samples.dtype)
        return np.repeat(mixed, channels, axis=1)
    return samples


def _gathered(arrays: Iterator[np.ndarray], exact: int, block_bytes: int) -> Iterator[np.ndarray]:
    done = 0
    for block in gather(arrays, block_bytes):
        done += len(block)
        yield block
    if done < exact:
        raise truncated(exact, done)


def gather(arrays: Iterator[np.ndarray], block_bytes: int) -> Iterator[np.ndarray]:
    """Joins a codec's short frames into blocks, so that later steps are called less often."""
    held: list[np.ndarray] = []
    size = 0
    for array in arrays:
        held.append(array)
        size += 4 * array.size
        if size >= block_bytes:
            yield np.concatenate(held)
            held, size = [], 0
    if held:
        yield np.concatenate(held)
