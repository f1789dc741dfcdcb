"""Takes rows from an array, a memmap or a .npy file, without keeping the file in memory."""

import io
import mmap
import os
import weakref
from typing import Any

import numpy as np

from tfx_audio.common.errors import DatasetError, OptionError


class Matrix:
    """Rows on the first axis.

    Pages read through a mapping count as this process's memory until the system needs them, and
    get it killed by many schedulers. So the rows of a mapped file are read with plain reads.
    """

    def __init__(self, name: str, given: Any) -> None:
        if isinstance(given, str | os.PathLike):
            try:
                given = np.load(given, mmap_mode="r")
            except (OSError, ValueError, EOFError) as error:
                raise OptionError(
                    f"{name} is {given}, which is not a readable .npy file ({error})."
                ) from None
            if not isinstance(given, np.ndarray):
                raise OptionError(
                    f"{name} is a .npz archive, which cannot be mapped. Use numpy.save."
                )
        try:
            self.array: np.ndarray = np.asanyarray(given)
        except ValueError:
            raise OptionError(
                f"{name} has rows of different lengths. Pad them, or use from_generator."
            ) from None
        if not self.array.ndim:
            raise OptionError(f"{name} is {given!r}; give an array with an entry for each row.")
        self._file: io.FileIO | None = None
        self._start = 0
        self._open_behind_mapping()

    def take(self, rows: np.ndarray) -> np.ndarray:
        if self._file is None:
            return np.asarray(self.array[rows])
        taken = np.empty((len(rows), *self.array.shape[1:]), self.array.dtype)
        size, stride = taken[0].nbytes, self.array.strides[0]
        raw, descriptor = taken.reshape(-1).view(np.uint8).data, self._file.fileno()
        for at, row in zip(range(0, len(raw), size), rows.tolist(), strict=True):
            if os.preadv(descriptor, (raw[at : at + size],), self._start + row * stride) != size:
                raise DatasetError(f"{self._file.name} ends before row {row:,}. Write it again.")
        return taken

    def _open_behind_mapping(self) -> None:
        array = whole = self.array
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        # Mode "c" has changes that the file lacks. Tiny rows are quicker through the mapping.
        if not (
            isinstance(whole, np.memmap)
            and isinstance(whole.base, mmap.mmap)
            and whole.mode != "c"
            and whole.filename
            and os.path.isfile(whole.filename)
            and array.ndim > 1
            and array.size
            and array[0].flags.c_contiguous
        ):
            return
        self._file = io.FileIO(whole.filename)
        weakref.finalize(self, self._file.close)
        self._start = whole.offset + array.ctypes.data - whole.ctypes.data
        # The name may have been given to another file since it was mapped.
        ends = np.array([0, len(array) - 1])
        if (
            os.path.getsize(whole.filename) < whole.offset + whole.nbytes
            or self.take(ends).tobytes() != array[ends].tobytes()
        ):
            self._file = None
