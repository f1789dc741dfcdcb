"""Beam's S3 file system, with one connection pool for the process.

Beam's own builds a boto3 session for every call, which costs more than reading a clip.
"""

import copy
import functools
import os
from collections.abc import Iterator
from typing import Any

from apache_beam.io.aws import s3io
from apache_beam.io.filesystem import FileMetadata
from apache_beam.options.pipeline_options import PipelineOptions


@functools.lru_cache(maxsize=4)
def _client(beam_args: tuple[str, ...], pid: int) -> Any:
    return s3io.S3IO(options=PipelineOptions(list(beam_args))).client


class S3FileSystem:
    """The part of Beam's FileSystem interface that `files` uses."""

    def __init__(self, beam_args: tuple[str, ...]) -> None:
        # A copy, since Beam's client remembers one open download. They share boto3's client.
        self._io = s3io.S3IO(client=copy.copy(_client(beam_args, os.getpid())))

    def open(self, path: str, compression_type: str) -> Any:
        return self._io.open(path, "rb")

    def create(self, path: str, compression_type: str) -> Any:
        return self._io.open(path, "wb")

    def exists(self, path: str) -> bool:
        return path.count("/") > 2 and self._io.exists(path)

    def metadata(self, path: str) -> FileMetadata:
        status = self._io._status(path)
        return FileMetadata(path, status["size"], status["last_updated"])

    def _list(self, prefix: str) -> Iterator[FileMetadata]:
        for path, (size, updated) in self._io.list_files(prefix, with_metadata=True):
            yield FileMetadata(path, size, updated)

    def rename(self, sources: list[str], targets: list[str]) -> None:
        for source, target in zip(sources, targets, strict=True):
            self._io.rename(source, target)

    def delete(self, paths: list[str]) -> None:
        for path in paths:
            self._io.delete(path)
