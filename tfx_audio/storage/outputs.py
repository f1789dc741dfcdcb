"""The one way to write a file that a user names: whole or not at all, and never over an input."""

import contextlib
import errno
import fcntl
import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from typing import IO

from tfx_audio.common.checks import MIB
from tfx_audio.common.errors import Error, OptionError
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage


class Outputs:
    """Writes a command's files. One that exists is replaced only with `overwrite`.

    Args:
        inputs: The files that the command reads, and folders of them.
    """

    def __init__(self, inputs: Iterable[str | None], *, overwrite: bool) -> None:
        self._inputs = [_real(path) for path in inputs if path]
        self._overwrite, self._storage = overwrite, Storage.of()

    def check(self, *paths: str | None) -> None:
        """Raises at once what writing these would, so that no work is wasted."""
        given = [path for path in paths if path]
        if len({*map(_real, given)}) < len(given):
            raise OptionError(f"{given[0]} is named for two outputs. Give each a file of its own.")
        for path in given:
            real = _real(path)
            if not (files.is_remote(real) or os.path.isdir(os.path.dirname(real))):
                raise OptionError(f"{path} cannot be written. Name a file in a folder that exists.")
            if self._is_taken(path) and not self._overwrite:
                raise _exists(path)

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[IO[bytes]]:
        """Opens a file that appears when the block ends.

        A file that already has just those bytes is left alone, so a command that was interrupted
        can be run again.
        """
        target = _real(path)
        is_taken = self._is_taken(path)
        if self._overwrite:
            with self._storage.create(target) as file:
                yield file
            return
        with self._storage.temporary(target) as file:
            yield file
            file.flush()
            if is_taken or not self._placed(file.name, target):
                with self._storage.open(target) as old:
                    if _digest(old) != _digest(file):
                        raise _exists(path)

    @contextlib.contextmanager
    def held(self, path: str) -> Iterator[None]:
        """Refuses another command that is writing the same local file meanwhile."""
        if files.is_remote(target := _real(path)):
            yield
            return
        folder, name = os.path.split(target)
        os.makedirs(folder, exist_ok=True)
        name = files.join(folder, f".{uuid.uuid5(uuid.NAMESPACE_URL, ascii(name)).hex}.lock")
        with open(name, "wb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_ours = os.path.samestat(os.fstat(lock.fileno()), os.stat(name))
            except (BlockingIOError, FileNotFoundError):
                is_ours = False
            if not is_ours:
                raise Error(
                    f"Another command is writing {path}. Wait for it, or choose another name."
                )
            try:
                yield
            finally:
                os.remove(name)

    def _is_taken(self, path: str) -> bool:
        """Says whether a file is there. Raises if it is one that may never be replaced."""
        real = _real(path)
        if not self._storage.stat(real):
            if not files.is_remote(real) and os.path.lexists(real):
                raise OptionError(f"{path} is a folder or a device. Name a file.")
            return False
        # A file is an input by its name in a folder of inputs, even if it links out of that.
        folder, name = files.absolute(path).rpartition("/")[::2]
        for spelling in (real, files.join(_real(folder or "/"), name)):
            if any(_is_within(spelling, each) for each in self._inputs):
                raise OptionError(
                    f"{path} is among this command's inputs, so it is never replaced. Choose "
                    "another name, outside them."
                )
        return True

    def _placed(self, local: str, target: str) -> bool:
        """Gives a file its name, unless another has taken it since it was checked."""
        try:
            if not files.is_remote(target):
                os.link(local, target)
                return True
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                raise
        # Object stores, and disks such as a recorder's card, have no links.
        if self._storage.stat(target):
            return False
        self._storage.move(local, target)
        return True


def _real(path: str) -> str:
    whole = files.absolute(path)
    return whole if files.is_remote(whole) else os.path.realpath(whole)


def _is_within(path: str, other: str) -> bool:
    with contextlib.suppress(OSError):
        if os.path.samefile(path, other):
            return True
    return files.join(path, "").startswith(files.join(other, ""))


def _digest(file: IO[bytes]) -> bytes:
    file.seek(0)
    digest = hashlib.sha256()
    while chunk := file.read(MIB):
        digest.update(chunk)
    return digest.digest()


def _exists(path: str) -> Error:
    return Error(
        f"{path} exists, and may hold your own work. Choose another name, or pass --overwrite."
    )
