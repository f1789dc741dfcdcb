"""Sorts rows of whole numbers into groups, on disk."""

import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from tfx_audio.storage import mappings

CHUNK = 1 << 16


def grouped(chunks: Iterable[np.ndarray], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Takes int64 [n, 1 + width] rows that start with their group's number.

    Returns:
        How many rows each group has, and the other columns as [width, rows], group after group in
        their given order, mapped from a temporary file.
    """
    counts = np.zeros(0, np.int64)

    def counted() -> Iterator[np.ndarray]:
        nonlocal counts
        for chunk in chunks:
            found = np.bincount(chunk[:, 0], minlength=len(counts))
            counts = found + np.pad(counts, (0, len(found) - len(counts)))
            yield chunk.ravel()

    memory = mappings.spilled(counted())
    rows = np.frombuffer(memory, np.int64).reshape(-1, 1 + width)
    with tempfile.TemporaryFile() as file:
        # Written out, since a full disk would kill a process that fills a hole through a mapping.
        file.write(memory[: 8 * width * len(rows)])
        file.flush()
        members = np.memmap(file, np.int64, "r+", shape=(width, len(rows)))
    filled = np.cumsum(counts) - counts
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK]
        chunk = chunk[np.argsort(chunk[:, 0], kind="stable")]
        groups = chunk[:, 0]
        places = filled[groups] + np.arange(len(groups)) - np.searchsorted(groups, groups)
        members[:, places] = chunk[:, 1:].T
        filled += np.bincount(groups, minlength=len(filled))
        mappings.release_pages(memory)
    return counts, np.asarray(members)
