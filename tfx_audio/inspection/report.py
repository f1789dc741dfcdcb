"""Shows a survey as one page that needs nothing else."""

import base64
import collections
import importlib.resources
import io
import struct
import zlib
from collections.abc import Mapping
from typing import Any

import jinja2
import numpy as np
import soundfile

from tfx_audio.inspection.survey import Survey
from tfx_audio.records.decoder import AUDIO, Row
from tfx_audio.records.summary import format_duration, format_warning
from tfx_audio.storage import files

_SECONDS_SHOWN, _MOST_SAMPLES_SHOWN = 6, 160_000
_COLUMNS, _FFT_SIZE, _RANGE_DB = 240, 256, 70
_MOST_CLASSES_SHOWN = 30
# From quiet to loud, in an order that keeps rising in lightness.
_COLOURS = np.array([[13, 17, 38], [66, 38, 122], [176, 62, 114], [245, 141, 62], [252, 244, 176]])


def write_page(
    path: files.Path, survey: Survey, found: Mapping[str, Any], run: Mapping[str, Any] | None = None
) -> None:
    """Writes the page. `run` adds a pipeline's steps and evaluation, as `run --json` gives them."""
    clips: dict[str, list[dict[str, Any]]] = {}
    for split, picked in survey.chosen().items():
        for number, row in survey.source.whole(split, set(picked)):
            if clip := _clip(row, f"{split}[{number}]"):
                clips.setdefault(picked[number], []).append(clip | {"split": split})
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters.update(
        duration=format_duration,
        warning=format_warning,
        number="{:,}".format,
        percent="{:.1%}".format,
    )
    template = (
        importlib.resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    )
    confusion = _matrix(run["evaluation"]["confusion"]) if run else None
    page = environment.from_string(template).render(
        d=found, clips=dict(sorted(clips.items())), run=run, confusion=confusion
    )
    with survey.source.storage.create(files.absolute(path)) as file:
        file.write(page.encode(errors="backslashreplace"))


def _matrix(pairs: list[tuple[str, str, int]]) -> dict[str, Any]:
    """Lays out the confusion matrix, keeping the labels with most mistakes if there are many."""
    mistakes = collections.Counter[str]()
    totals = collections.Counter[str]()
    for true, predicted, count in pairs:
        totals[true] += count
        mistakes.update(dict.fromkeys((true, predicted), count * (true != predicted)))
    labels = sorted(label for label, _ in mistakes.most_common(_MOST_CLASSES_SHOWN))
    counts = {(true, predicted): count for true, predicted, count in pairs}
    return {
        "labels": labels,
        "counts": counts,
        "totals": totals,
        "left_out": len(mistakes) - len(labels),
    }


def _clip(row: Row, name: str) -> dict[str, Any] | None:
    audio, rate = row.get(AUDIO), row.get("sample_rate", 16_000)
    if (
        not isinstance(audio, np.ndarray)
        or audio.ndim not in (1, 2)
        or not audio.size
        or not isinstance(rate, int | np.integer)
        or not 0 < rate <= 768_000
    ):
        return None
    shown = audio[: min(_SECONDS_SHOWN * rate, _MOST_SAMPLES_SHOWN)]
    full_scale = np.iinfo(shown.dtype).max + 1 if shown.dtype.kind == "i" else 1
    shown = shown.real.astype(np.float32) / float(full_scale)
    mono = np.nan_to_num(shown.reshape(len(shown), -1).mean(axis=1)).clip(-1, 1)
    wav = io.BytesIO()
    soundfile.write(wav, mono, int(rate), "PCM_16", format="WAV")
    return {
        "id": row.get("id", name),
        "text": str(row.get("text", ""))[:300],
        "seconds": len(audio) / rate,
        "seconds_shown": len(mono) / rate,
        "outline": _outline(mono),
        "spectrogram": base64.b64encode(_png(_spectrogram(mono))).decode(),
        "wav": base64.b64encode(wav.getvalue()).decode(),
    }


def _outline(samples: np.ndarray) -> str:
    """Returns the points of a polygon around the waveform, scaled to its peak in a 240 x 40 box."""
    starts = np.linspace(0, len(samples), _COLUMNS, endpoint=False).astype(int)
    scaled = 20 - 19 * samples / max(float(np.abs(samples).max()), 0.01)
    top, bottom = (
        np.minimum.reduceat(scaled, starts) - 0.3,
        np.maximum.reduceat(scaled, starts) + 0.3,
    )
    points = [*enumerate(top), *reversed(list(enumerate(bottom)))]
    return " ".join(f"{x},{y:.1f}" for x, y in points)


def _spectrogram(samples: np.ndarray) -> np.ndarray:
    """Returns uint8 [frequency, time], with high frequencies first."""
    starts = np.linspace(0, len(samples) - 1, _COLUMNS).astype(int)
    frames = np.pad(samples, _FFT_SIZE // 2)[starts[:, None] + np.arange(_FFT_SIZE)]
    decibels = 20 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(_FFT_SIZE))) + 1e-9)
    level = 1 + (decibels - max(decibels.max(), -20)) / _RANGE_DB
    return (255 * level.clip(0, 1)).astype(np.uint8).T[::-1]


def _png(levels: np.ndarray) -> bytes:
    def chunk(kind: bytes, content: bytes) -> bytes:
        return (
            struct.pack(">I", len(content))
            + kind
            + content
            + struct.pack(">I", zlib.crc32(kind + content))
        )

    stops = np.linspace(0, 255, len(_COLOURS))
    palette = np.stack([np.interp(np.arange(256), stops, channel) for channel in _COLOURS.T], 1)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        [
            chunk(b"IHDR", struct.pack(">IIBB3x", levels.shape[1], levels.shape[0], 8, 3)),
            chunk(b"PLTE", palette.astype(np.uint8).tobytes()),
            chunk(b"IDAT", zlib.compress(np.pad(levels, [(0, 0), (1, 0)]).tobytes())),
            chunk(b"IEND", b""),
        ]
    )
