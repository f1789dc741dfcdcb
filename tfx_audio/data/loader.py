"""Reads a batch of records by the index."""

import itertools
from typing import Any

import numpy as np

from tfx_audio.data import collate, feed
from tfx_audio.data.order import keys
from tfx_audio.data.read_spec import CROP_START, LENGTH, ReadSpec, dtype_of
from tfx_audio.records import decoder
from tfx_audio.records.decoder import AUDIO
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.records.views import View


class Loader:
    """Scales each clip straight into the padded batch, while its record is still in the cache."""

    def __init__(self, view: View, spec: ReadSpec, seed: int) -> None:
        self._view, self._spec, self._seed = view, spec, seed
        self._wanted = tuple(spec.stored)
        self._names = sorted(spec.specs(None))
        self._pools = {name: feed.Arrays() for name in self._names}
        self._arrays = [n for n, f in spec.stored.items() if f.kind == "array" and n != AUDIO]

    def __call__(self, positions: np.ndarray, turns: np.ndarray, epoch: int) -> list[np.ndarray]:
        """Returns an array for each feature, in order of name. `turns` seed the crops."""
        places = list(map(self._view.locate, positions.tolist()))
        if not places[0][0].is_cached(places[0][1]):
            for reader, number, _ in places:
                reader.announce(number)
        decoded = itertools.starmap(self._row, places)
        columns = {}
        if self._spec.has_audio:
            feature = self._spec.stored[AUDIO]
            time = self._spec.length(max(reader.entry(n)[4] for reader, n, _ in places))
            shape = [len(places), time, *feature.largest[1:]]
            columns[AUDIO] = self._pools[AUDIO].empty(shape, dtype_of(feature))
            found, lengths, starts = [], [], []
            for position, (turn, row) in enumerate(zip(turns.tolist(), decoded, strict=True)):
                clip, start = self._cropped(row.pop(AUDIO), turn, epoch)
                _put_scaled(columns[AUDIO], position, clip)
                lengths.append(len(clip))
                starts.append(start)
                found.append(row)
            columns[LENGTH] = np.array(lengths, np.int64)
            columns[CROP_START] = np.array(starts, np.int64)
        else:
            found = list(decoded)
        return [columns[n] if n in columns else self._column(n, found) for n in self._names]

    def _row(self, reader: SplitReader, number: int, added: decoder.Row) -> decoder.Row:
        wanted = tuple(n for n in self._wanted if n not in added) if added else self._wanted
        row = reader.read_features(number, wanted) if wanted else {}
        for name in self._arrays:
            # A small array must not keep the whole of its record until the batch is full.
            if (
                isinstance(value := row.get(name), np.ndarray)
                and 2 * value.nbytes < reader.entry(number)[1]
            ):
                row[name] = value.copy()
        return row | added if added else row

    def _cropped(self, audio: np.ndarray, turn: int, epoch: int) -> tuple[np.ndarray, int]:
        spec = self._spec
        if not spec.crop or (spare := len(audio) - spec.crop) <= 0:
            return audio, 0
        start = int(keys(self._seed, epoch, turn, 0)[0]) % (spare + 1) if spec.random_crop else 0
        return audio[start : start + spec.crop], start

    def _column(self, name: str, found: list[decoder.Row]) -> np.ndarray:
        feature, items = self._spec.stored[name], [row[name] for row in found]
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
