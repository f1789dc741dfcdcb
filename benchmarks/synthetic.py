"""Seeded synthetic corpora for tags and for events, made of real clips."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
import soxr

RATE = 16_000
_SCENE_SECONDS = 10


def mixtures(folder: Path, split: str, clips: Sequence[Path], count: int, seed: int) -> None:
    """Adds one to three ESC-10 clips of different classes, each shifted, within 6 dB of a level."""
    rng, by_class = np.random.default_rng(seed), {}
    for clip in clips:
        by_class.setdefault(clip.parent.name, []).append(_read(clip))
    rows = []
    for number in range(count):
        labels = sorted(rng.choice(sorted(by_class), rng.integers(1, 4), replace=False))
        mixture = np.zeros(5 * RATE)
        for label in labels:
            sound = np.resize(by_class[label][rng.integers(len(by_class[label]))], len(mixture))
            mixture += np.roll(_at_level(sound, rng), rng.integers(len(mixture)))
        rows.append([_save(folder, split, number, mixture), ",".join(labels)])
    _write_table(folder, split, ["audio", "label"], rows)


def scenes(folder: Path, split: str, clips: Sequence[Path], count: int, seed: int) -> None:
    """Ten seconds of one speaker's digits, 0.3 to 2.5 s apart, over noise 15 to 30 dB below."""
    rng, by_speaker = np.random.default_rng(seed), {}
    for clip in clips:
        digit, speaker, _ = clip.stem.split("_")
        by_speaker.setdefault(speaker, []).append((digit, _trimmed(_read(clip))))
    rows = []
    for number in range(count):
        speaker = sorted(by_speaker)[number % len(by_speaker)]
        scene, at, events = _noise(rng), rng.uniform(0.1, 2), []
        while True:
            digit, sound = by_speaker[speaker][rng.integers(len(by_speaker[speaker]))]
            if (end := (start := round(at * RATE)) + len(sound)) > len(scene):
                break
            scene[start:end] += _at_level(sound, rng)
            events.append([f"{start / RATE:.4f}", f"{end / RATE:.4f}", digit, speaker])
            at = end / RATE + rng.uniform(0.3, 2.5)
        name = _save(folder, split, number, scene)
        rows += [[name, *event] for event in events]
    _write_table(folder, split, ["audio", "start", "end", "label", "speaker"], rows)


def _read(path: Path) -> np.ndarray:
    samples, rate = soundfile.read(path)
    return soxr.resample(samples, rate, RATE)


def _powers(sound: np.ndarray) -> np.ndarray:
    """Returns the power in each 10 ms."""
    return np.square(sound[: len(sound) // 160 * 160]).reshape(-1, 160).mean(1)


def _trimmed(sound: np.ndarray) -> np.ndarray:
    (loud,) = np.nonzero((powers := _powers(sound)) > powers.max() / 1000)
    return sound[loud[0] * 160 : (loud[-1] + 1) * 160]


def _at_level(sound: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The level is that of the stretches within 20 dB of the loudest, so silence does not count."""
    powers = _powers(sound)
    level = np.sqrt(powers[powers > powers.max() / 100].mean())
    return sound * 0.03 / level * 10 ** (rng.uniform(-6, 6) / 20)


def _noise(rng: np.random.Generator) -> np.ndarray:
    """Returns noise of a colour between white and brown."""
    spectrum = np.fft.rfft(rng.normal(size=_SCENE_SECONDS * RATE))
    hertz = np.maximum(np.arange(len(spectrum)) / _SCENE_SECONDS, 100)
    noise = np.fft.irfft(spectrum / hertz ** rng.uniform(0, 1))
    return noise * 0.03 / noise.std() * 10 ** (-rng.uniform(15, 30) / 20)


def _save(folder: Path, split: str, number: int, samples: np.ndarray) -> str:
    name = f"audio/{split[:2]}{number:05d}.flac"
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / name, samples / max(1, np.abs(samples).max()), RATE)
    return name


def _write_table(folder: Path, split: str, header: list[str], rows: list[list[str]]) -> None:
    with open(folder / f"{split}.csv", "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
