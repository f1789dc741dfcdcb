"""How local workers tell the launcher what they are decoding.

A decoder that crashes or hangs cannot report it. So each worker thread keeps a note in a mapped
file, which costs no system call to update and outlives the worker.
"""

import contextlib
import faulthandler
import json
import mmap
import os
import re
import struct
import threading
from collections.abc import Iterator
from typing import NamedTuple

_COUNTS = struct.Struct("<QQ")
_LENGTH = struct.Struct("<I")
_SLOT_BYTES = 32_768
_KEY_AT, _FAILURE_AT = _COUNTS.size, _SLOT_BYTES // 2

_slots = threading.local()
_crash_files: dict[str, int] = {}


class Slot:
    """A worker thread's note. With no folder, nobody reads it."""

    def __init__(self, folder: str | None) -> None:
        self._beats = self._clips = 0
        self.key = ""
        if folder is None:
            self._map = mmap.mmap(-1, _SLOT_BYTES)
            return
        if folder not in _crash_files:
            path = os.path.join(folder, f"crash-{os.getpid()}")
            _crash_files[folder] = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            faulthandler.enable(_crash_files[folder])
        with open(
            os.path.join(folder, f"slot-{os.getpid()}-{threading.get_ident()}"), "w+b"
        ) as file:
            file.write(bytes(_SLOT_BYTES))
            file.flush()
            self._map = mmap.mmap(file.fileno(), _SLOT_BYTES)

    @classmethod
    def of_this_thread(cls, folder: str | None) -> "Slot":
        if folder is None:
            return cls(None)
        if folder not in _slots.__dict__:
            _slots.__dict__[folder] = cls(folder)
        slot: Slot = _slots.__dict__[folder]
        return slot

    def begin(self, key: str) -> None:
        self.key = key
        self._put(_KEY_AT, key)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Keeps a wait for storage from counting as a decoder's hang."""
        key = self.key
        self.rest()
        try:
            yield
        finally:
            self.beat()
            self.begin(key)

    def beat(self, clips_done: int = 0) -> None:
        self._beats += 1
        self._clips += clips_done
        _COUNTS.pack_into(self._map, 0, self._beats, self._clips)

    def rest(self) -> None:
        self.begin("")

    def fail(self, failure: list[object]) -> None:
        self._put(_FAILURE_AT, json.dumps(failure))

    def _put(self, at: int, text: str) -> None:
        data = text.encode()[: _SLOT_BYTES // 2 - 64]
        self._map[at + _LENGTH.size : at + _LENGTH.size + len(data)] = data
        _LENGTH.pack_into(self._map, at, len(data))


class Note(NamedTuple):
    """What a slot says. `key` names the file being decoded, if there is one."""

    pid: int
    thread: int
    beats: int
    clips: int
    key: str
    failure: str


def read_notes(folder: str) -> Iterator[Note]:
    for name in os.listdir(folder):
        if name.startswith("slot-"):
            with open(os.path.join(folder, name), "rb") as file:
                data = file.read()
            if len(data) == _SLOT_BYTES:
                _, pid, thread = name.split("-")
                beats, clips = _COUNTS.unpack_from(data)
                key, failure = _text(data, _KEY_AT), _text(data, _FAILURE_AT)
                yield Note(int(pid), int(thread), beats, clips, key, failure)


def read_crash(folder: str, pid: int) -> tuple[str, int | None] | None:
    """Returns the fault that ended a process and the thread that had it, if one did."""
    with open(os.path.join(folder, f"crash-{pid}"), errors="replace") as file:
        report = file.read()
    fault = re.search(r"Fatal Python error: (.*)", report)
    thread = re.search(r"Current thread (0x[0-9a-f]+)", report)
    return (fault[1], int(thread[1], 16) if thread else None) if fault else None


def _text(data: bytes, at: int) -> str:
    start = at + _LENGTH.size
    return data[start : start + _LENGTH.unpack_from(data, at)[0]].decode(errors="replace")
