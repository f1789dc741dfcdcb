"""Fingerprints, and the search for copies."""

import io
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

import tfx_audio
from benchmarks.jobs import timed
from tfx_audio.decoding import fingerprint
from tfx_audio.records import fingerprints
from tfx_audio.records.fingerprints import NO_TWIN, Fingerprints

_MEMORY, _RATE, _EVERY = 256 << 20, 16_000, 1000
# The rate, the gain and the format of each kind of copy.
CHANGES: dict[str, tuple[int, float, dict[str, str]]] = {
    "20 dB quieter": (_RATE, 0.1, {"format": "WAV"}),
    "G.711 at 8 kHz": (8000, 1, {"format": "WAV", "subtype": "ULAW"}),
    "MP3": (_RATE, 1, {"format": "MP3"}),
    "Vorbis": (_RATE, 1, {"format": "OGG"}),
    "Opus": (48_000, 1, {"format": "OGG", "subtype": "OPUS"}),
    "GSM": (8000, 1, {"format": "WAV", "subtype": "GSM610"}),
}


def share_of_ingest(corpus: str) -> dict[str, Any]:
    """Times what ingest does for fingerprints: making each, and comparing a fifth with the rest."""
    paths, made, seconds = sorted(Path(corpus).glob("*/*")), [], 0.0
    for path in paths:
        samples, rate = soundfile.read(path, dtype="int16", always_2d=True)
        # Ingest has a digest already.
        digest, start = f"{hash(path) % 2**64:016x}", time.perf_counter()
        made.append(fingerprint.of(samples, rate, digest))
        seconds += time.perf_counter() - start
    parts = made[: len(made) // 5], made[len(made) // 5 :]
    held, rest = (Fingerprints(memoryview(b"".join(part))) for part in parts)
    found = timed(lambda: int((fingerprints.twins(rest, held, _MEMORY) != NO_TWIN).sum()))
    return found | {name: found[name] + seconds for name in ("seconds", "cpu_seconds")}


def search(count: str) -> dict[str, Any]:
    """Looks for the one in a thousand that is a copy, with as many wrong bits as MP3 gives."""

    def made(seed: int, size: int) -> Iterator[np.ndarray]:
        for number in range(size // _EVERY):
            rng, chunk = np.random.default_rng([seed, number]), np.zeros(_EVERY, fingerprint.DTYPE)
            chunk["bits"] = rng.integers(0, 256, chunk["bits"].shape)
            chunk["digest"] = rng.integers(1, 2**63, _EVERY)
            shared = np.random.default_rng(number % (int(count) // 5 // _EVERY)).random(
                fingerprint.BITS
            )
            chunk["bits"][0] = np.packbits(
                (shared < 0.5) ^ (rng.random(fingerprint.BITS) < 0.11 * seed)
            )
            yield chunk

    held = Fingerprints.joined(made(0, int(count) // 5))
    rest = Fingerprints.joined(made(1, int(count) * 4 // 5))
    return timed(
        lambda: (fingerprints.twins(rest, held, _MEMORY) != NO_TWIN).sum() * _EVERY / len(rest)
    )


def recall(corpus: str) -> dict[str, Any]:
    """Returns the share of each kind of copy that is found, for 100 of a corpus's clips."""

    def of(clips: Iterator[np.ndarray]) -> Fingerprints:
        return Fingerprints(memoryview(b"".join(fingerprint.of(c[:, None], _RATE) for c in clips)))

    def read(paths: list[Path]) -> Iterator[np.ndarray]:
        return (tfx_audio.read_audio(path, sample_rate=_RATE)[0] for path in paths)

    def changed(clip: np.ndarray, rate: int, gain: float, form: dict[str, str]) -> np.ndarray:
        samples = (gain * soxr.resample(clip, _RATE, rate)).clip(-1, 0.999)
        soundfile.write(file := io.BytesIO(), samples, rate, **form)
        file.seek(0)
        return soxr.resample(soundfile.read(file)[0], rate, _RATE)

    paths = sorted(p for p in Path(corpus).rglob("*") if p.suffix in (".wav", ".flac"))
    known, chosen, found = of(read(paths)), paths[:: len(paths) // 100][:100], {}
    for name, change in CHANGES.items():
        copies = of(changed(clip, *change) for clip in read(chosen))
        found[name] = float((fingerprints.twins(copies, known, _MEMORY) != NO_TWIN).mean())
    return found
