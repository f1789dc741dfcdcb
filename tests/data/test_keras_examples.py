"""The tagger, the detector and the recogniser under pipelines/ each learn their task."""

import runpy

import keras
import numpy as np
import pytest

from tests.helpers import ROOT

HERTZ = {"a": 400, "b": 1300, "c": 3500}


def melody(n):
    rng = np.random.default_rng(n)
    notes = rng.choice(list(HERTZ), 1 + n % 3).tolist()
    audio = rng.normal(0, 0.01, 1600 + 4000 * len(notes))
    starts = [0.1 + 0.25 * k for k in range(len(notes))]
    for note, start in zip(notes, starts, strict=True):
        at = round(start * 16_000)
        audio[at : at + 2400] += 0.3 * np.sin(2 * np.pi * HERTZ[note] / 16_000 * np.arange(2400))
    return {
        "audio": (audio, 16_000), "text": "".join(notes), "labels": sorted(set(notes)),
        "event_labels": notes, "event_starts": starts, "event_ends": [s + 0.15 for s in starts],
    }  # fmt: skip


@pytest.fixture(scope="module")
def melodies(ingest):
    return ingest(map(melody, range(200)), splits={"train": 8, "eval": 2}, read=False).path


@pytest.mark.parametrize(("name", "epochs"), [("tagger", 4), ("detector", 5), ("recogniser", 12)])
def test_the_example_learns(melodies, name, epochs):
    keras.utils.set_random_seed(0)
    assert runpy.run_path(str(ROOT / f"pipelines/{name}.py"))["main"](melodies, epochs) > 0.85
