"""One small feature of many records, kept on disk with random access."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tfx_audio.storage import mappings

# A pyarrow.Array. Arrow is imported only where it is used, as plain reading never needs it.
Array = Any


class Column:
    """Arrow arrays end to end, in a temporary file."""

    def __init__(self, arrays: Iterable[Array]) -> None:
        import pyarrow as pa

        sizes = []

        def streams() -> Iterator[Any]:
            for array in filter(len, arrays):
                batch, sink = pa.RecordBatch.from_arrays([array], [""]), pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, batch.schema) as writer:
                    writer.write_batch(batch)
                sizes.append(sink.tell())
                yield sink.getvalue()

        self._memory = mappings.spilled(streams())
        self.chunks: list[Array] = []
        for start, end in itertools.pairwise([0, *itertools.accumulate(sizes)]):
            stream = pa.ipc.open_stream(pa.py_buffer(self._memory[start:end]))
            self.chunks.append(stream.read_next_batch().column(0))
            mappings.release_pages(self._memory)
        self.starts = [0, *itertools.accumulate(map(len, self.chunks))]

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.chunks,)

    def __iter__(self) -> Iterator[Array]:
        for chunk in self.chunks:
            yield chunk
            mappings.release_pages(self._memory)

    def value(self, position: int) -> Any:
        chunk = bisect.bisect_right(self.starts, position) - 1
        return self.chunks[chunk][position - self.starts[chunk]].as_py()

    def take(self, positions: np.ndarray) -> Array:
        def from_chunk(chunk: int, within: np.ndarray) -> Array:
            found = _taken(self.chunks[chunk], within)
            mappings.release_pages(self._memory)
            return found

        return gathered(self.starts, positions, from_chunk)


def by_part(
    starts: Sequence[int], positions: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yields each part that has some of `positions`, which they are, and their places in it."""
    parts = np.searchsorted(starts, positions, side="right") - 1
    order = np.argsort(parts, kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(parts[order])) + 1):
        part = int(parts[chosen[0]])
        yield part, chosen, positions[chosen] - starts[part]


def gathered(
    starts: Sequence[int], positions: np.ndarray, take: Callable[[int, np.ndarray], Array]
) -> Array:
    """Returns the values at one or more `positions` of parts that stand end to end."""
    import pyarrow as pa

    found = list(by_part(starts, positions))
    arrays = [take(part, within) for part, _, within in found]
    if len(arrays) == 1:
        return arrays[0]
    order = np.concatenate([chosen for _, chosen, _ in found])
    return _taken(pa.concat_arrays(arrays), np.argsort(order))


def _taken(array: Array, positions: np.ndarray) -> Array:
    import pyarrow as pa

    if np.all(np.diff(positions) == 1):
        return array.slice(positions[0], len(positions))
    # Given NumPy's own array, Arrow would import pandas.
    numbers = pa.py_buffer(np.ascontiguousarray(positions, np.int64))
    return array.take(pa.Array.from_buffers(pa.int64(), len(positions), [None, numbers]))


def python_values(array: Array) -> list[Any]:
    """Returns what `to_pylist` would of an array with no nulls, several times sooner.

    So would `to_numpy`, but it imports pandas, which takes as long as a million values do.
    """
    import pyarrow as pa

    def numbers(dtype: Any, count: int) -> np.ndarray:
        return np.frombuffer(array.buffers()[1], dtype, array.offset + count)[array.offset :]

    kind = array.type
    if not len(array) or pa.types.is_boolean(kind):
        return list(array.to_pylist())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        letter = "f" if pa.types.is_floating(kind) else str(kind)[0]
        return list(numbers(f"{letter}{kind.bit_width // 8}", len(array)).tolist())
    ends = numbers(np.int32, len(array) + 1)
    if pa.types.is_list(kind):
        items: Any = python_values(array.flatten())
    elif (text := bytes(array.buffers()[2] or b"")[ends[0] : ends[-1]]).isascii():
        items = text.decode()
    else:
        return list(array.to_numpy(zero_copy_only=False).tolist())
    return [items[start:end] for start, end in itertools.pairwise((ends - ends[0]).tolist())]


def leaves(array: Array) -> Array:
    """Returns the items of an array of lists, and any other array as it is."""
    return array.flatten() if hasattr(array, "offsets") else array
