"""A Python process that serves requests, and ends with all its children when its parent does."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from tfx_audio.common.checks import KIB
from tfx_audio.storage import files

_START = "import sys; sys.path[0] = sys.argv[1]; import {} as module; module.main()"
_PATH_VARIABLES = ("PYTHONPATH", "TMPDIR", "GOOGLE_APPLICATION_CREDENTIALS", "AWS_CONFIG_FILE",
                   "AWS_SHARED_CREDENTIALS_FILE", "AWS_CA_BUNDLE", "SSL_CERT_FILE")  # fmt: skip


class Child:
    """Calls a module's `main`. It starts at once, and waits for requests.

    Args:
        arguments: Its `sys.argv`, from the third on.
        inherited: Descriptors that it keeps open.
        is_heard: Whether its standard error is ours.
        is_in_place: Whether it works in our folder, so that relative paths mean the same.
    """

    def __init__(
        self,
        module: str,
        arguments: Sequence[str] = (),
        *,
        inherited: Sequence[int] = (),
        is_heard: bool = False,
        is_in_place: bool = False,
    ) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # Python imports from the working folder first, and Beam starts more Pythons there. So they
        # get a folder that holds this package alone.
        self._home = tempfile.TemporaryDirectory(prefix="tfx_audio-")
        package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        os.symlink(package, os.path.join(self._home.name, "tfx_audio"))
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START.format(module), self._home.name, *arguments],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=None if is_heard else self._log,
            cwd=None if is_in_place else self._home.name,
            env=os.environ | _environment(),
            pass_fds=inherited,
            start_new_session=True,
        )

    def send(self, request: dict[str, object]) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(files.json_line(request))
            self.process.stdin.flush()

    def wait(self, seconds: float) -> int | None:
        """Returns the exit status, if it ends in this time."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode

    def last_log_line(self) -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 16 * KIB))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else "it said nothing"

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        for file in (self.process.stdin, self._log):
            with contextlib.suppress(BrokenPipeError):
                if file:
                    file.close()
        self._home.cleanup()


def requests() -> Iterator[dict[str, Any]]:
    """In a child, returns what its parent sends. From now on it ends when its input closes."""
    waiting: queue.Queue[bytes] = queue.Queue()

    def listen() -> None:
        with open(0, "rb", closefd=False) as parent:
            for line in parent:
                waiting.put(line)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=listen, daemon=True).start()
    return map(json.loads, iter(waiting.get, b""))


def _environment() -> dict[str, str]:
    """Returns the variables to change, with relative paths made absolute."""
    paths = {name: os.environ.get(name, "").split(os.pathsep) for name in _PATH_VARIABLES}
    return {"OPENBLAS_NUM_THREADS": "1"} | {
        name: os.pathsep.join(files.absolute(path) for path in listed if path)
        for name, listed in paths.items()
        if any(listed)
    }
