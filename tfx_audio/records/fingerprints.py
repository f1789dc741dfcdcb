"""The fingerprints of stored records, and the search for copies among them."""

import itertools
import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np
import xxhash

from tfx_audio.common import progress
from tfx_audio.decoding import fingerprint
from tfx_audio.records import decoder, index, layout
from tfx_audio.records.audio_encodings import WAVEFORM_DTYPES
from tfx_audio.records.decoder import AUDIO, Row
from tfx_audio.records.split_reader import SplitReader
from tfx_audio.records.views import View
from tfx_audio.storage import mappings

NO_TWIN = -1
_CHUNK_ROWS = 8192
# Each round pairs the fingerprints that agree in a few bits, chosen anew. Copies seldom miss all.
_ROUNDS, _MOST_TRIED = 48, 16
# What a round holds for each known fingerprint, with room for sorting.
_KNOWN_BYTES = 80
# Before a pair is compared in full, this many of 64 other bits may differ.
_MOST_WRONG_IN_A_WORD = 20
_SCATTER = np.uint64(0x9E3779B97F4A7C15)
_of_reader = weakref.WeakKeyDictionary[SplitReader, "Fingerprints"]()


class Fingerprints:
    """An array of `fingerprint.DTYPE` in a temporary file."""

    def __init__(self, memory: memoryview) -> None:
        self._memory, self._array = memory, np.frombuffer(memory, fingerprint.DTYPE)

    @classmethod
    def joined(cls, chunks: Iterable[np.ndarray]) -> "Fingerprints":
        return cls(mappings.spilled(chunk.tobytes() for chunk in chunks))

    def __len__(self) -> int:
        return len(self._array)

    def take(self, which: slice | np.ndarray) -> np.ndarray:
        found = self._array[which].copy()
        mappings.release_pages(self._memory)
        return found

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        stop = len(self) if stop is None else min(stop, len(self))
        for first in range(start, stop, _CHUNK_ROWS):
            yield self.take(slice(first, min(first + _CHUNK_ROWS, stop)))


def are_stored(reader: SplitReader) -> bool:
    return reader.dataset.split(reader.split).fingerprints_crc32c is not None


def of_split(reader: SplitReader) -> Fingerprints:
    """Reads a split's fingerprints. If it has none stored, they are made from its audio."""
    if reader not in _of_reader:
        dataset, audio = reader.dataset, reader.features.get(AUDIO)
        if are_stored(reader):
            path = dataset.path(layout.fingerprints_name(reader.split))
            crc = dataset.split(reader.split).fingerprints_crc32c
            found = Fingerprints(index.npy_content(dataset.storage, path, crc))
        elif audio and audio.dtype in WAVEFORM_DTYPES:
            found = Fingerprints.joined(of_records(reader))
        else:
            sizes = (
                min(_CHUNK_ROWS, reader.count - n) for n in range(0, reader.count, _CHUNK_ROWS)
            )
            found = Fingerprints.joined(np.zeros(size, fingerprint.DTYPE) for size in sizes)
        _of_reader[reader] = found
    return _of_reader[reader]


def of_view(view: View, positions: np.ndarray) -> np.ndarray:
    which, numbers = view.places(positions)
    found = np.zeros(len(positions), fingerprint.DTYPE)
    for reader in np.unique(which):
        found[which == reader] = of_split(view.readers[reader]).take(numbers[which == reader])
    return found


def of_records(records: Iterable[memoryview]) -> Iterator[np.ndarray]:
    """Makes fingerprints from serialized records, a few at a time."""
    made, done = (_of_row(decoder.decode(record, scale=False)) for record in records), 0
    while some := list(itertools.islice(made, 256)):
        progress.report("Fingerprinting", done := done + len(some))
        yield np.frombuffer(b"".join(some), fingerprint.DTYPE)


def _of_row(row: Row) -> bytes:
    samples, rate = row.get(AUDIO), row.get("sample_rate", 16_000)
    is_waveform = (
        isinstance(samples, np.ndarray)
        and samples.dtype.name in WAVEFORM_DTYPES
        and samples.size
        and (samples.ndim == 1 or samples.shape[1:] == (row.get("channels"),))
        and isinstance(rate, int | float | np.number)
        and 1 <= rate < 2**31
    )
    if not (is_waveform and isinstance(samples, np.ndarray)):
        return fingerprint.SILENCE
    return fingerprint.of(samples.reshape(len(samples), -1), int(rate))


def no_twins(count: int) -> np.ndarray:
    """Returns a writable array of `NO_TWIN`, on disk if it is long."""
    if count <= _CHUNK_ROWS:
        return np.full(count, NO_TWIN, np.int32)
    with tempfile.TemporaryFile() as file:
        for start in range(0, count, _CHUNK_ROWS):
            file.write(np.full(min(_CHUNK_ROWS, count - start), NO_TWIN, np.int32).data)
        file.flush()
        return np.asarray(np.memmap(file, np.int32))


def twins(sought: Fingerprints, known: Fingerprints, memory: int) -> np.ndarray:
    """Returns, for each fingerprint sought, the position of a known copy of it, or `NO_TWIN`."""
    found, most = no_twins(len(sought)), max(_CHUNK_ROWS, memory // _KNOWN_BYTES)
    for first in range(0, len(known) if len(sought) else 0, most):
        for round_ in range(_ROUNDS + 1):
            progress.report("Looking for copies", round_, _ROUNDS)
            buckets, start = _Buckets(known, first, first + most, round_), 0
            for chunk in sought.chunks():
                own, start = found[start : start + len(chunk)], start + len(chunk)
                (open_,) = np.nonzero((own == NO_TWIN) & (chunk["digest"] != 0))
                rows, others = buckets.candidates(chunk, open_)
                if len(rows):
                    is_copy = fingerprint.are_copies(chunk[rows], known.take(others))
                    own[rows[is_copy][::-1]] = others[is_copy][::-1]
    return found


class _Buckets:
    """Some known fingerprints, by a few of their bits. Round 0 goes by their digests."""

    def __init__(self, known: Fingerprints, first: int, stop: int, round_: int) -> None:
        size = fingerprint.BITS // 8
        order = sorted(range(size), key=lambda n: xxhash.xxh32_intdigest(bytes([round_, n])))
        self._key_bytes, self._word_bytes, self._round = order[:8], order[8:16], round_
        # About one to a bucket, so the work grows as the fingerprints do and not as their pairs.
        width = (min(stop, len(known)) - first).bit_length()
        places = sorted(range(64), key=lambda n: xxhash.xxh32_intdigest(bytes([n, round_, 0])))
        self._mask = np.uint64(sum(1 << n for n in places[: width if round_ else 64]))
        self._size, self._shift = 2 << width, np.uint64(63 - width)
        parts = [self._keys_and_words(chunk) for chunk in known.chunks(first, stop)]
        keys, words = map(np.concatenate, zip(*parts, strict=True))
        del parts
        self._first, self._rows = first, np.argsort(keys, kind="stable").astype(np.int32)
        self._words = words[self._rows]
        self._starts = np.zeros(self._size + 1, np.int32)
        np.cumsum(np.bincount(keys, minlength=self._size), out=self._starts[1:])

    def candidates(self, chunk: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs these rows of a chunk with the positions of known ones that may be their copies."""
        keys, words = (each[rows] for each in self._keys_and_words(chunk))
        starts = self._starts[keys]
        counts = self._starts[keys + 1] - starts
        counts = np.minimum(counts, _MOST_TRIED) if self._round else counts
        pairs: list[tuple[np.ndarray, np.ndarray]] = [(rows[:0], rows[:0])]
        (left,) = np.nonzero(counts)
        for depth in range(counts.max(initial=0)):
            if not len(left := left[counts[left] > depth]):
                break
            places = starts[left] + depth
            if self._round:
                is_near = (
                    fingerprint.ones(words[left] ^ self._words[places]) <= _MOST_WRONG_IN_A_WORD
                )
            else:
                is_near = words[left] == self._words[places]
            pairs.append((rows[left[is_near]], self._rows[places[is_near]] + self._first))
            left = left if self._round else left[~is_near]
        sought, known = map(np.concatenate, zip(*pairs, strict=True))
        return sought, known

    def _keys_and_words(self, chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keys = words = chunk["digest"].copy()
        if self._round:
            keys, words = (
                chunk["bits"].take(chosen, 1).view("<u8")[:, 0]
                for chosen in (self._key_bytes, self._word_bytes)
            )
        return ((keys & self._mask) * _SCATTER >> self._shift).astype(np.int32), words
