"""Reads a batch of records by the index."""

from typing import Any

import numpy as np

from tfx_audio.data import collate, feed
from tfx_audio.data.batching import LENGTH, ReadSpec, dtype_of
from tfx_audio.data.order import keys
from tfx_audio.records import decoder
from tfx_audio.records.decoder import AUDIO
from tfx_audio.records.joined_splits import JoinedSplit


class Loader:
    """Scales each clip straight into the padded batch, while its record is still in the cache."""

    def __init__(self, records: JoinedSplit, clips: ReadSpec, seed: int) -> None:
        self._records, self._clips, self._seed = records, clips, seed
        self._wanted = tuple(clips.stored)
        self._names = sorted(clips.specs(None))
        self._pools = {name: feed.Arrays() for name in self._names}

    def __call__(self, numbers: np.ndarray, epoch: int) -> list[np.ndarray]:
        """Returns an array for each feature, in order of name."""
        chosen = numbers.tolist()
        places = list(map(self._records.locate, chosen))
        if not places[0][0].is_cached(places[0][1]):
            for reader, number in places:
                reader.announce(number)
        decoded = (r.read_features(n, self._wanted) for r, n in places)
        columns = {}
        if self._clips.has_audio:
            feature = self._clips.stored[AUDIO]
            time = self._clips.length(max(reader.entry(n)[4] for reader, n in places))
            shape = [len(chosen), time, *feature.largest[1:]]
            columns[AUDIO] = self._pools[AUDIO].empty(shape, dtype_of(feature))
            found, lengths = [], []
            for position, (number, row) in enumerate(zip(chosen, decoded, strict=True)):
                clip = self._cropped(row.pop(AUDIO), number, epoch)
                _put_scaled(columns[AUDIO], position, clip)
                lengths.append(len(clip))
                found.append(row)
            columns[LENGTH] = np.array(lengths, np.int64)
        else:
            found = list(decoded)
        return [columns[n] if n in columns else self._column(n, found) for n in self._names]

    def _cropped(self, audio: np.ndarray, number: int, epoch: int) -> np.ndarray:
        clips = self._clips
        if not clips.crop or (spare := len(audio) - clips.crop) <= 0:
            return audio
        draw = int(keys(self._seed, epoch, number, 0)[0]) if clips.random_crop else 0
        return audio[draw % (spare + 1) :][: clips.crop]

    def _column(self, name: str, found: list[decoder.Row]) -> np.ndarray:
        feature, items = self._clips.stored[name], [row[name] for row in found]
        dtype = dtype_of(feature)
        if dtype.kind == "O":
            items = [_encoded(item) for item in items]
        if feature.kind == "scalar":
            return np.array(items, dtype)
        return collate.padded([np.asarray(item, dtype) for item in items], dtype, self._pools[name])


def _put_scaled(batch: np.ndarray, position: int, clip: np.ndarray) -> None:
    if clip.ndim < batch.ndim - 1:
        clip = clip[:, None]
    target = batch[collate.pad_around(batch, position, clip.shape)]
    if clip.dtype == batch.dtype:
        target[...] = clip
    else:
        # One call, since each hands the interpreter's lock to another thread and waits for it.
        np.multiply(clip, decoder.PCM16_SCALE, out=target, dtype=batch.dtype)


def _encoded(text: Any) -> Any:
    if isinstance(text, list):
        return list(map(_encoded, text))
    return text.encode() if isinstance(text, str) else text
