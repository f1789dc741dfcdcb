"""Keeps two runs from writing to one folder."""

import contextlib
import fcntl
import os
import threading
import time
import uuid
from collections.abc import Iterator

from tfx_audio.common.errors import DatasetError
from tfx_audio.storage import files

LEASE = ".lease"
_LEASE_SECONDS = 30
# The workers of a killed run hold the lock for a moment longer.
_PATIENCE_SECONDS = 2


def _busy(root: str) -> DatasetError:
    return DatasetError(
        f"Another run is writing to {root}. Wait for it to end, or choose another folder."
    )


@contextlib.contextmanager
def locked(root: str) -> Iterator[tuple[int, ...]]:
    """Holds `root` for writing, and yields the descriptors that a child must inherit to share it.

    A local lock ends with its holders, however they end. A folder that this call made is removed
    again if it stays empty.
    """
    if files.is_remote(root):
        with _leased(root):
            yield ()
        return
    if os.path.isfile(root):
        raise DatasetError(f"{root} is a file. Give a folder to write the dataset to.")
    existed = os.path.isdir(root)
    os.makedirs(root, exist_ok=True)
    descriptor = os.open(root, os.O_RDONLY)
    try:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not _try_lock(descriptor):
            if time.monotonic() > deadline:
                raise _busy(root)
            time.sleep(0.05)
        try:
            yield (descriptor,)
        finally:
            # Explicit, because a process that the caller forked meanwhile shares the descriptor.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            if not existed and not os.listdir(root):
                os.rmdir(root)
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def _leased(root: str) -> Iterator[None]:
    """Object stores have no locks, so the holder keeps renewing a lease."""
    path, owner = files.join(root, LEASE), uuid.uuid4().hex

    def renew() -> None:
        files.write_json(path, {"owner": owner, "until": time.time() + _LEASE_SECONDS})

    def keep_renewing() -> None:
        while not done.wait(_LEASE_SECONDS / 6):
            with contextlib.suppress(OSError):
                renew()

    # A live holder renews its lease while we watch; a dead one's runs out.
    seen = files.read_json(path, dict)
    while seen and seen["until"] > time.time():
        time.sleep(1)
        latest = files.read_json(path, dict)
        if latest and latest != seen:
            raise _busy(root)
        seen = latest
    renew()
    time.sleep(0.2)
    if (files.read_json(path, dict) or {}).get("owner") != owner:
        raise _busy(root)
    done = threading.Event()
    thread = threading.Thread(target=keep_renewing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        files.remove(path)
