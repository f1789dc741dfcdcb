"""The inputs from which each release made its fixtures. Changing them breaks the comparison."""

import json
import os

import numpy as np

from tests.helpers import put, save

RAMP = np.arange(-400, 400, dtype=np.int16) * 40
ROWS = [
    {
        "audio": "a.wav",
        "labels": ["dog", "é"],
        "gains": [0.1, 2],
        "event_labels": ["bark"],
        "event_starts": [0.01],
        "event_ends": [0.04],
    },
    {"audio": "b.wav", "labels": [], "takes": [7]},
]


def listed_corpus(folder):
    """Makes a corpus with lists. Its times are fixed, since a dataset's fingerprint has them."""
    for name, samples in (("a.wav", RAMP), ("b.wav", RAMP[::-1])):
        os.utime(save(folder / name, samples), ns=(10**18, 10**18))
    put(folder / "metadata.jsonl", "\n".join(map(json.dumps, ROWS)))
    return folder
