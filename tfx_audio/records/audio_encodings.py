"""Samples to the bytes of a record's `audio`, and back."""

import contextlib
import io

import numpy as np

from tfx_audio.records.wire import Buffer

PCM16, FLOAT32, FLAC = "pcm16", "float32", "flac"
RAW_DTYPES: dict[str, np.dtype] = {PCM16: np.dtype("<i2"), FLOAT32: np.dtype("<f4")}
# How every FLAC stream starts: its mark, and the head of its first block.
FLAC_START = b"fLaC\0\0\0\x22"
# Transform tells written samples apart by their width, and by whether they are int16.
WAVEFORM_DTYPES = ("int16", "float16", "float32", "float64")
WRITE_WAVEFORMS = "Write it as int16, or as floats from -1 to 1."


def raw_bytes(samples: np.ndarray) -> memoryview:
    return np.ascontiguousarray(samples).reshape(-1).view(np.uint8).data


def encode(samples: np.ndarray, rate: int, encoding: str) -> tuple[Buffer, str]:
    """Returns [frames, channels] samples as bytes, and the encoding that those have."""
    if encoding == FLAC:
        import soundfile

        # FLAC has at most eight channels, and lacks some sample rates.
        with contextlib.suppress(soundfile.LibsndfileError):
            soundfile.write(file := io.BytesIO(), samples, rate, "PCM_16", format="FLAC")
            return file.getvalue(), FLAC
    return raw_bytes(samples), PCM16 if encoding == FLAC else encoding


def decode(audio: Buffer, encoding: str, frames: int, channels: int) -> np.ndarray:
    """Returns int16 or float32 [frames], or [frames, channels]. Raw samples are not copied."""
    if encoding == FLAC:
        from tfx_audio.decoding.flac import decode_whole

        samples = decode_whole(audio, frames, channels)
    else:
        samples = np.frombuffer(audio, RAW_DTYPES[encoding])
    if samples is None or samples.size != frames * channels:
        raise ValueError(f"its {encoding} audio does not hold {frames * channels:,} samples")
    return samples.reshape(-1) if channels == 1 else samples.reshape(frames, channels)
