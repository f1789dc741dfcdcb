"""Reads one file whole."""

import contextlib
import io
import os
from collections.abc import Iterator, Mapping
from typing import IO

import numpy as np

from tfx_audio.common.errors import DecodeError, OptionError
from tfx_audio.decoding.conform import conform
from tfx_audio.decoding.detect import open_recordings
from tfx_audio.decoding.options import check_audio_form, target_rate
from tfx_audio.decoding.recording import Recording
from tfx_audio.storage import files, scratch
from tfx_audio.storage.files import Storage


def read_audio(
    path: files.Path,
    *,
    sample_rate: int | str | None = "native",
    channels: int | str = "mono",
    stream: int | str | None = None,
    payload_types: Mapping[int, str] | None = None,
    join_calls: bool = False,
) -> tuple[np.ndarray, int]:
    """Returns a file's samples as float32, where 1 is full scale, and their rate in Hz.

    The whole recording is returned, so it must fit in memory; `ingest` streams instead.

    Args:
        path: An audio file or a call capture, local or a URL.
        sample_rate: The rate to resample to; by default the file's own.
        channels: "mono" gives [time], mixed; a number picks that channel; "keep" gives
            [time, channels].
        stream: For a capture with several streams, the SSRC of the one to read.
        payload_types: Codecs for RTP payload types that no SDP explains, as {96: "opus"}.
        join_calls: Reads a call's two directions as two channels.

    Raises:
        DecodeError: If the file holds no usable audio.

    Examples:
        >>> samples, rate = tfx_audio.read_audio("new.wav", sample_rate=8000)
        >>> samples.shape, rate
        ((2000,), 8000)
    """
    check_audio_form(sample_rate, channels)
    if join_calls and channels == "mono":
        channels = "keep"
    rate = target_rate(sample_rate)
    with recordings_of(
        Storage.of(), path, payload_types=payload_types, join_calls=join_calls
    ) as recordings:
        recording = _choose(recordings, stream, path)
        blocks = list(conform(recording, rate=rate, channels=channels, encoding="float32"))
    samples = np.concatenate(blocks)
    return samples if channels == "keep" else samples[:, 0], rate or recording.rate


def open_file(
    storage: Storage, path: str, waiting: files.Waiting = contextlib.nullcontext
) -> IO[bytes]:
    """Opens a file for a decoder. One that is gone, or is local and unreadable, is a reject."""
    try:
        if files.is_remote(path):
            return storage.open(path, waiting=waiting)
        # Opening a pipe would otherwise wait for a writer.
        file = io.FileIO(path, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
    except FileNotFoundError:
        raise DecodeError("there is no such file. Check the path.", "missing") from None
    except (PermissionError, IsADirectoryError) as error:
        raise DecodeError(f"it cannot be opened ({error.strerror}). Check the path.") from None
    if not file.seekable():
        file.close()
        raise DecodeError("it is a pipe or a device, and a decoder needs a file. Save it to one.")
    return file


@contextlib.contextmanager
def recordings_of(
    storage: Storage, path: files.Path, *, payload_types: Mapping[int, str] | None, join_calls: bool
) -> Iterator[list[Recording]]:
    """Opens a file's recordings, and puts its name in any DecodeError raised meanwhile."""
    try:
        with scratch.as_storage_errors(), open_file(storage, files.absolute(path)) as file:
            yield open_recordings(
                file, name=str(path), payload_types=payload_types, join_calls=join_calls
            )
    except DecodeError as error:
        raise DecodeError(f"{path}: {error}", error.cause) from None


def _choose(recordings: list[Recording], stream: int | str | None, path: files.Path) -> Recording:
    name = f"{stream:#010x}" if isinstance(stream, int) else stream
    chosen = [r for r in recordings if name is None or name.lower() in r.name.split("+")]
    if len(chosen) == 1:
        return chosen[0]
    if not recordings[0].name:
        raise OptionError(f"{path} is not a call capture, so it has no stream {name}.")
    listed = ", ".join(f"{r.name} ({r.codec})" for r in recordings)
    problem = f"has no stream {name}" if not chosen else f"holds {len(chosen)} streams"
    raise OptionError(f"{path} {problem}. Choose one with stream=: {listed}.")
