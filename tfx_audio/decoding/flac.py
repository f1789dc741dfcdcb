"""Short 16-bit FLAC through dr_flac, which takes little over half of libsndfile's time."""

from typing import IO

import miniaudio
import numpy as np

from tfx_audio.common.checks import MIB
from tfx_audio.decoding import headers
from tfx_audio.decoding.recording import Recording, check_limits

# Not tied to the budget, so that `memory` never decides which decoder judges a file.
_LARGEST_BYTES = 2 * MIB


def open_recording(file: IO[bytes], size: int) -> Recording | None:
    """Decodes a file whole. Returns None for one that is large, unusual or at all damaged."""
    frames = headers.flac_frames(file)
    if not frames or size > _LARGEST_BYTES:
        return None
    content = headers.read_at(file, 0, size)
    rate, channels, bits = _form(content)
    if bits != 16 or 2 * frames * channels > _LARGEST_BYTES:
        return None
    check_limits(rate, channels)
    samples = decode_whole(content, frames, channels)
    return None if samples is None else Recording(rate, channels, "flac", iter([samples]))


def decode_whole(content: bytes | memoryview, frames: int, channels: int) -> np.ndarray | None:
    """Returns int16 [frames, channels], or None if a FLAC stream does not hold that much."""
    lib, ffi = miniaudio.lib, miniaudio.ffi
    source = ffi.from_buffer(content)
    if content[:4] != b"fLaC" or _form(content)[1] != channels:
        return None
    decoder = lib.ma_dr_flac_open_memory(source, len(content), ffi.NULL)
    if not decoder:
        return None
    try:
        samples = np.empty((frames, channels), np.int16)
        target = ffi.from_buffer("short[]", samples)
        # It skips a frame that fails its checksum, which leaves the count short.
        count = lib.ma_dr_flac_read_pcm_frames_s16(decoder, frames, target)
    finally:
        lib.ma_dr_flac_close(decoder)
    return samples if count == frames else None


def _form(content: bytes | memoryview) -> tuple[int, int, int]:
    """Returns a stream's sample rate, channels and bits."""
    form = int.from_bytes(content[18:22], "big")
    return form >> 12, (form >> 9 & 7) + 1, (form >> 4 & 31) + 1
