"""File access for local paths and URLs alike. Beam is imported only when a URL is used."""

import contextlib
import glob
import io
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple, TypeVar

import msgspec

from tfx_audio.common.checks import MIB
from tfx_audio.common.errors import MissingExtraError, install_hint

Path = str | os.PathLike[str]
Value = TypeVar("Value")

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_beam_args: list[str] = []


class Entry(NamedTuple):
    """A file found under a folder. `name` is relative to that folder and uses "/"."""

    name: str
    size: int
    stamp: int


def is_remote(path: str) -> bool:
    return _URL.match(path) is not None


def absolute(path: Path) -> str:
    """Returns a path that means the same from any working directory."""
    text = os.fspath(path).removeprefix("file://")
    return text.rstrip("/") if is_remote(text) else os.path.abspath(os.path.expanduser(text))


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def configure(beam_args: Sequence[str]) -> None:
    """Lets Beam's file systems see their flags, such as --s3_endpoint_url."""
    if beam_args:
        _beam_args[:] = beam_args


def _remote(path: str) -> Any:
    from apache_beam.io.filesystems import FileSystems
    from apache_beam.options.pipeline_options import PipelineOptions

    if path.startswith("s3://"):
        try:
            import boto3  # noqa: F401
        except ModuleNotFoundError:
            raise MissingExtraError(f"{path}: S3 needs boto3. {install_hint('s3')}") from None
        from tfx_audio.storage.s3 import S3FileSystem

        return S3FileSystem(tuple(_beam_args))
    FileSystems.set_options(PipelineOptions(_beam_args))
    try:
        return FileSystems.get_filesystem(path)
    except ValueError:
        raise MissingExtraError(
            f"{path}: Beam has no file system for this kind of URL. Install Beam's extra for it "
            "(apache-beam[gcp], [aws] or [azure]), or copy the files to a local folder."
        ) from None


@contextlib.contextmanager
def _as_os_error(path: str) -> Iterator[None]:
    """Each storage client has error types of its own; callers handle only OSError."""
    try:
        yield
    except (OSError, MissingExtraError):
        raise
    except Exception as error:
        raise OSError(f"{path}: {error}") from error


def open_read(path: str, buffer_bytes: int = MIB) -> IO[bytes]:
    """Opens a seekable file. `buffer_bytes` is the size of a request to remote storage."""
    if not is_remote(path):
        return open(path, "rb")
    with _as_os_error(path):
        opened = _remote(path).open(path, compression_type="uncompressed")
        return io.BufferedReader(opened.detach(), buffer_bytes)


def stat(path: str) -> Entry | None:
    """Describes a file; None for a folder or for nothing."""
    if is_remote(path):
        with _as_os_error(path):
            system = _remote(path)
            if not system.exists(path):
                return None
            found = system.metadata(path)
        return Entry(path, found.size_in_bytes, int(found.last_updated_in_seconds))
    if not os.path.isfile(path):
        return None
    status = os.stat(path)
    return Entry(path, status.st_size, status.st_mtime_ns)


def list_remote(folder: str) -> Iterator[Entry]:
    """Yields every object under a URL."""
    prefix = join(folder, "")
    with _as_os_error(folder):
        system = _remote(folder)
        # `match` gathers the whole listing first; the method beneath it streams.
        listing = getattr(system, "_list", None)
        found = (
            listing(prefix)
            if listing
            else system.match([glob.escape(prefix) + "**"])[0].metadata_list
        )
        for item in found:
            if not item.path.endswith("/"):
                name = item.path[len(prefix) :]
                yield Entry(name, item.size_in_bytes, int(item.last_updated_in_seconds))


def children(folder: str) -> list[str]:
    """Names what a folder holds, sorted; nothing if it does not exist."""
    if is_remote(folder):
        return sorted({entry.name.partition("/")[0] for entry in list_remote(folder)})
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []


@contextlib.contextmanager
def create(path: str) -> Iterator[IO[bytes]]:
    """Opens a file that appears whole, or not at all if the block raises."""
    if is_remote(path):
        local = os.path.join(tempfile.gettempdir(), f"tfx_audio-{uuid.uuid4().hex}")
    else:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        local = join(os.path.dirname(path), f".{uuid.uuid4().hex}.tmp")
    try:
        with open(local, "wb") as file:
            yield file
        move(local, path)
    finally:
        remove(local)


def move(source: str, target: str) -> None:
    """Moves a file, replacing `target`. A local file may move to a URL."""
    if not is_remote(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(source, target)
        return
    with _as_os_error(target):
        if is_remote(source):
            _remote(target).rename([source], [target])
            return
        with (
            open(source, "rb") as local,
            _remote(target).create(target, compression_type="uncompressed") as uploaded,
        ):
            shutil.copyfileobj(local, uploaded, MIB)
    os.remove(source)


def flush(path: str) -> None:
    """Waits until a local file is on the disk."""
    if not is_remote(path):
        with open(path, "rb") as file:
            os.fsync(file.fileno())


def remove(path: str) -> None:
    """Removes a file or a folder, if it is there."""
    if is_remote(path):
        found = [join(path, entry.name) for entry in list_remote(path)]
        if not found and stat(path):
            found = [path]
        if found:
            with _as_os_error(path):
                _remote(path).delete(found)
    elif os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


def read_json(path: str, kind: type[Value]) -> Value | None:
    """Returns a JSON file as a `kind`, or None if there is none. A misfit raises ValueError."""
    if stat(path) is None:
        return None
    with open_read(path) as file:
        return msgspec.convert(json.load(file), kind)


def write_json(path: str, value: Any) -> None:
    with create(path) as file:
        file.write(json.dumps(value, indent=1, default=plain).encode() + b"\n")


def plain(value: Any) -> Any:
    """Gives a set or a dataclass the form that JSON stores."""
    return sorted(value) if isinstance(value, set) else vars(value)


def json_line(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"
