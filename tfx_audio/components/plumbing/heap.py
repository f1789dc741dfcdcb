"""Measures this process's memory and hands back what is free. Off Linux, these do nothing."""

import contextlib
import ctypes
import gc
import glob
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

    Meanwhile the collector passes over what existed before. With TFX imported, a full collection
    takes half a second.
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
        while True:
            self.peak = max(self.peak, _resident(str(os.getpid())))
            if self._done.wait(0.1):
                return


def _resident(pid: str) -> int:
    total = 0
    with contextlib.suppress(OSError):
        with open(f"/proc/{pid}/statm") as file:
            total = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        for path in glob.glob(f"/proc/{pid}/task/*/children"):
            with open(path) as file:
                total += sum(map(_resident, file.read().split()))
    return total
