"""File access for local paths and URLs alike. fsspec is imported only when a URL is used."""

import contextlib
import dataclasses
import errno
import io
import json
import os
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, TypeVar

from tfx_audio.common.checks import MIB
from tfx_audio.storage.locations import Entry
from tfx_audio.storage.seekable import Window
from tfx_audio.storage.settings import SCHEMES, Settings, read_settings

if TYPE_CHECKING:
    from tfx_audio.storage.remote import RemoteFileSystem

Path = str | os.PathLike[str]
Waiting = Callable[[], contextlib.AbstractContextManager[Any]]
Value = TypeVar("Value")

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EACCES)


def is_remote(path: str) -> bool:
    return _URL.match(path) is not None


def is_reachable(path: str) -> bool:
    """Says whether a path is local, or a URL of a kind that we read."""
    return not is_remote(path) or path.partition("://")[0] in SCHEMES


def absolute(path: Path) -> str:
    """Returns a path that means the same from any working directory."""
    text = os.fspath(path).removeprefix("file://")
    return text.rstrip("/") if is_remote(text) else os.path.abspath(os.path.expanduser(text))


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def local_entry(name: str, status: os.stat_result) -> Entry:
    return Entry(name, status.st_size, status.st_mtime_ns, f"{status.st_size}:{status.st_ctime_ns}")


@dataclasses.dataclass(frozen=True)
class Storage:
    """A value that opens files. It is pickled to workers, and each process makes its own clients.

    A failure of the storage itself is always an OSError.
    """

    # Kept out of the repr, since they may hold credentials.
    settings: Settings = dataclasses.field(repr=False)

    @classmethod
    def of(cls, beam_args: Sequence[str] = ()) -> "Storage":
        """Returns the storage that these flags and the environment describe."""
        return cls(read_settings(beam_args))

    def open(
        self, path: str, buffer_bytes: int = MIB, waiting: Waiting = contextlib.nullcontext
    ) -> IO[bytes]:
        """Opens a seekable file. Remote storage is asked for `buffer_bytes` inside `waiting()`."""
        if not is_remote(path):
            return open(path, "rb")
        with waiting():
            found = self.stat(path)
        if found is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)

        def read_at(start: int, size: int) -> bytes:
            with waiting():
                data = self.read_remote(path, start, size)
            if len(data) != size:
                raise OSError(errno.EIO, f"Storage gave {len(data):,} of {size:,} bytes", path)
            return data

        return io.BufferedReader(Window(read_at, 0, found.size), buffer_bytes)

    def read_remote(self, url: str, start: int, size: int) -> bytes:
        return self._remote(url).read(url, start, size)

    def stat(self, path: str) -> Entry | None:
        """Describes a file; None for a folder or for nothing."""
        if is_remote(path):
            return self._remote(path).stat(path)
        try:
            status = os.stat(path)
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno not in _ABSENT:
                raise
            return None
        return local_entry(path, status) if stat.S_ISREG(status.st_mode) else None

    def list_remote(self, folder: str) -> Iterator[Entry]:
        """Yields every object under a URL, holding one page of the listing at a time."""
        found = self._remote(folder).entries(join(folder, ""), recursive=True)
        return (entry for entry in found if entry.name and not entry.name.endswith("/"))

    def children(self, folder: str) -> list[str]:
        """Names what a folder holds, sorted; nothing if it does not exist."""
        if is_remote(folder):
            found = self._remote(folder).entries(join(folder, ""), recursive=False)
            return sorted({entry.name.rstrip("/") for entry in found} - {""})
        return sorted(os.listdir(folder)) if os.path.isdir(folder) else []

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[IO[bytes]]:
        """Opens a file that appears whole, or not at all if the block raises."""
        with self.temporary(path) as file:
            yield file
            file.close()
            self.move(file.name, path)

    @contextlib.contextmanager
    def temporary(self, path: str) -> Iterator[IO[bytes]]:
        """Opens a local file that can be moved to `path`, and is removed if it is not."""
        folder = tempfile.gettempdir() if is_remote(path) else os.path.dirname(path)
        os.makedirs(folder, exist_ok=True)
        local = join(folder, f".{uuid.uuid4().hex}.tmp")
        try:
            with open(local, "w+b") as file:
                yield file
        finally:
            self.remove(local)

    def move(self, source: str, target: str) -> None:
        """Moves a file, replacing `target`. A local file may move to a URL."""
        if not is_remote(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.replace(source, target)
            return
        system = self._remote(target)
        (system.copy if is_remote(source) else system.upload)(source, target)
        self.remove(source)

    def flush(self, path: str) -> None:
        """Waits until a local file is on the disk."""
        if not is_remote(path):
            with open(path, "rb") as file:
                os.fsync(file.fileno())

    def remove(self, path: str) -> None:
        """Removes a file, if it is there."""
        if is_remote(path):
            self._remote(path).remove(path)
        else:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)

    def remove_folder(self, folder: str) -> None:
        """Removes a folder and all that it holds, if it is there."""
        if is_remote(folder):
            for entry in self.list_remote(folder):
                self.remove(join(folder, entry.name))
        elif os.path.isdir(folder):
            shutil.rmtree(folder)

    def read_json(self, path: str, kind: type[Value]) -> Value | None:
        """Returns a JSON file as a `kind`, or None if there is none. A misfit raises ValueError."""
        import msgspec

        try:
            with self.open(path) as file:
                return msgspec.convert(json.load(file), kind)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
        except msgspec.ValidationError as error:
            raise ValueError(error) from None

    def write_json(self, path: str, value: Any) -> None:
        with self.create(path) as file:
            file.write(json.dumps(value, indent=1, default=plain).encode() + b"\n")

    def _remote(self, url: str) -> "RemoteFileSystem":
        from tfx_audio.storage.remote import file_system

        return file_system(url, self.settings)


def plain(value: Any) -> Any:
    """Gives a set or a dataclass the form that JSON stores."""
    return sorted(value) if isinstance(value, set) else vars(value)


_LINE_ENCODER = json.JSONEncoder(default=plain, check_circular=False)


def json_line(value: Any) -> bytes:
    return _LINE_ENCODER.encode(value).encode() + b"\n"
