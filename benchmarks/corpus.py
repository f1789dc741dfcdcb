"""Seeded corpora, made once and kept in the work folder."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

from benchmarks import measure

LABELS = ("alto", "bass", "soprano", "tenor")
_DISTINCT = 100
# A whole number of batches, since DALI fills up the last.
VARIED = int(os.environ.get("CLIPS", 4800))


def made(path: Path, make: Callable[[Path], object]) -> Path:
    """Returns `path`, calling `make` first if it is not there."""
    if not path.exists():
        partial = path.with_name("partial-" + path.name)
        shutil.rmtree(partial, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        make(partial)
        partial.rename(path)
    return path


def voice(seed: int, seconds: float, rate: int = 16_000) -> np.ndarray:
    """Returns a buzz in syllables, pitched by its label. As FLAC it halves, as speech does."""
    rng = np.random.default_rng(seed)
    count = round(seconds * rate)
    knots = np.linspace(0, count, max(2, round(seconds * 8)))
    wander, loudness = (np.interp(np.arange(count), knots, rng.random(len(knots))) for _ in "ab")
    pitch = (200, 90, 300, 135)[seed % len(LABELS)] * (0.95 + 0.1 * wander)
    phase = (np.cumsum(pitch / rate) % 1 * 2 * np.pi).astype(np.float32)
    buzz = np.sin(phase) + 0.5 * np.sin(2 * phase) + 0.2 * np.sin(4 * phase)
    return (0.15 * loudness * buzz + rng.normal(0, 0.002, count)).astype(np.float32)


def fill(
    folder: Path, count: int, write: Callable[[Path, int], object], suffix: str, first: int = 0
) -> None:
    """Makes label/speaker_number files. Past the first 100, MP3 and huge corpora have copies.

    Copies are quicker to make, but `run` would leave them out of training.
    """

    def path(n: int) -> Path:
        return folder / LABELS[n % len(LABELS)] / f"s{n % 23:02d}_{first + n:06d}.{suffix}"

    for label in LABELS:
        os.makedirs(folder / label, exist_ok=True)
    for n in range(count):
        if n < _DISTINCT or (count <= 10_000 and suffix != "mp3"):
            write(path(n), n)
        else:
            original = path(n % _DISTINCT)
            # Tiny files cost the file system far more than their bytes.
            (os.link if count > 10_000 else shutil.copyfile)(original, path(n))


def writer(seconds: float, rate: int = 16_000, channels: int = 1) -> Callable[[Path, int], None]:
    def write(path: Path, seed: int) -> None:
        mono = voice(seed, seconds, rate)
        soundfile.write(path, np.stack([np.roll(mono, 9 * c) for c in range(channels)], 1), rate)

    return write


def clips(
    work: Path,
    count: int,
    seconds: float = 10,
    suffix: str = "flac",
    rate: int = 16_000,
    channels: int = 1,
) -> Path:
    name = f"{count}x{seconds:g}s-{rate}x{channels}-{suffix}"
    return made(
        work / name, lambda path: fill(path, count, writer(seconds, rate, channels), suffix)
    )


def varied(work: Path, suffix: str = "flac") -> Path:
    """Returns `VARIED` clips of 4 to 16 seconds."""

    def write(path: Path, seed: int) -> None:
        seconds = np.random.default_rng(seed).uniform(4, 16)
        soundfile.write(path, (voice(seed, seconds) * 32767).astype(np.int16), 16_000)

    return made(work / f"{VARIED}-varied-{suffix}", lambda path: fill(path, VARIED, write, suffix))


def ingested(source: Path, *command: str | Path) -> Path:
    """Returns a corpus as a dataset. `command` is another release's, if that is to write it."""
    name = f"{source.name}-ingested{'-by-release' * bool(command)}"
    return made(
        source.with_name(name),
        lambda out: measure.run([*(command or measure.COMMAND), "ingest", source, out]),
    )


def exported(dataset: Path) -> Path:
    command = [*measure.COMMAND, "export", "--format", "array-record", dataset]
    return made(
        dataset.with_name(dataset.name + "-array-record"), lambda out: measure.run([*command, out])
    )
