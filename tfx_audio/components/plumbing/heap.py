"""Measures this process's memory and hands back what is free. Off Linux, these do nothing."""

import contextlib
import ctypes
import gc
import glob
import itertools
import os
import threading
from collections.abc import Iterator


def release_free_memory() -> None:
    """Hands back what a finished step freed, so that the next one does not start on top of it."""
    gc.collect()
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


@contextlib.contextmanager
def tidied() -> Iterator[None]:
    """Releases free memory after a block.

    Meanwhile the collector skips older objects. With TFX imported, a full collection
    takes half a second. A program that has frozen its own objects, as `run` does, keeps them so.
    """
    is_outermost = not gc.get_freeze_count()
    if is_outermost:
        gc.freeze()
    try:
        yield
    finally:
        release_free_memory()
        if is_outermost:
            gc.unfreeze()


class PeakMemory:
    """Samples the resident bytes of this process and its descendants while a block runs."""

    def __init__(self) -> None:
        self.peak = 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "PeakMemory":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        for tick in itertools.count():
            # Finding children means a file for each of TensorFlow's scores of threads.
            if tick % 10 == 0:
                family = list(_with_descendants(str(os.getpid())))
            self.peak = max(self.peak, sum(map(_resident, family)))
            if self._done.wait(0.1):
                return


def _with_descendants(pid: str) -> Iterator[str]:
    yield pid
    for path in glob.glob(f"/proc/{pid}/task/*/children"):
        with contextlib.suppress(OSError), open(path) as file:
            for child in file.read().split():
                yield from _with_descendants(child)


def _resident(pid: str) -> int:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0
