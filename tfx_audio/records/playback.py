"""A stretch of a record's audio, for a page to play."""

import base64
import io

import numpy as np
import soundfile

from tfx_audio.records.decoder import AUDIO, Row

_MOST_SAMPLES_A_SECOND = 26_667


def excerpt(row: Row, seconds: int, start: float = 0) -> tuple[np.ndarray, int] | None:
    """Returns at most `seconds` as mono floats, and their rate. None if the record has no audio."""
    audio, rate = row.get(AUDIO), row.get("sample_rate", 16_000)
    if (
        not isinstance(audio, np.ndarray)
        or audio.ndim not in (1, 2)
        or not audio.size
        or not isinstance(rate, int | np.integer)
        or not 0 < rate <= 768_000
    ):
        return None
    shown = audio[round(start * rate) :][: seconds * min(rate, _MOST_SAMPLES_A_SECOND)]
    full_scale = np.iinfo(shown.dtype).max + 1 if shown.dtype.kind == "i" else 1
    shown = shown.real.astype(np.float32) / float(full_scale)
    return np.nan_to_num(shown.reshape(len(shown), -1).mean(axis=1)).clip(-1, 1), int(rate)


def wav_in_base64(samples: np.ndarray, rate: int) -> str:
    soundfile.write(wav := io.BytesIO(), samples, rate, "PCM_16", format="WAV")
    return base64.b64encode(wav.getvalue()).decode()
