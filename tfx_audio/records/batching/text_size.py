"""How much memory the text and bytes of a batch can take, which a description does not say."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from tfx_audio.records.decoder import AUDIO, numpy_dtype
from tfx_audio.records.description import Feature
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.records.views import View

# If the index's bound is over this share of the budget, the table is read for a better one.
_NEGLIGIBLE = 1 / 16


def text_bytes(view: View, features: Mapping[str, Feature], rows: int, budget: int) -> int:
    """Returns the mean bytes of text in the `rows` records that have the most."""
    names = [name for name, feature in features.items() if feature.dtype in ("string", "bytes")]
    if not names:
        return 0
    bound = _mean_of_largest(_beyond_arrays(view), rows)
    if bound * rows > budget * _NEGLIGIBLE and all(map(view.is_column, names)):
        return _mean_of_largest(_in_columns(view, names), rows)
    added = [name for name in names if name in view.added and view.is_column(name)]
    return bound + (_mean_of_largest(_in_columns(view, added), rows) if added else 0)


def _beyond_arrays(view: View) -> Iterator[np.ndarray]:
    """Yields what is left of each stored record without its arrays, by the index alone."""
    others = np.array([_array_bytes(reader, is_audio=False) for reader in view.readers])
    audio = np.array([_array_bytes(reader, is_audio=True) for reader in view.readers])
    for positions in view.chunks(for_table=False):
        which, head = view.places(positions)[0], view.index_field("audio", positions)
        head = np.where(head > 0, head, view.index_field("length", positions) - audio[which])
        yield np.maximum(head - others[which], 0)


def _array_bytes(reader: SplitReader, *, is_audio: bool) -> int:
    return sum(
        math.prod(f.largest)
        * (2 if f.encoding in ("pcm16", "float16") else numpy_dtype(f.dtype.encode()).itemsize)
        for name, f in reader.features.items()
        if f.shape and f.dtype not in ("string", "bytes") and (name == AUDIO) == is_audio
    )


def _in_columns(view: View, names: Sequence[str]) -> Iterator[np.ndarray]:
    import pyarrow.compute as pc

    for positions in view.chunks():
        sizes = np.zeros(len(positions), np.int64)
        for array in (view.take(name, positions) for name in names):
            texts = pc.binary_join(array, "") if hasattr(array, "offsets") else array
            sizes += pc.binary_length(texts).to_numpy()
        yield sizes


def _mean_of_largest(chunks: Iterable[np.ndarray], count: int) -> int:
    largest = np.zeros(0, np.int64)
    for chunk in chunks:
        largest = np.sort(np.concatenate([largest, chunk]))[-count:]
    return math.ceil(largest.mean())
