"""Checks that a worker has the launcher's code, before it unpickles any."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tfx_audio.common.errors import Error

_ALWAYS = ("apache-beam", "numpy", "pyarrow", "soundfile", "soxr", "miniaudio", "av")
# A worker for ingest alone needs none of these.
_IF_IMPORTED = ("tensorflow", "keras", "tfx", "tfx_bsl", "tensorflow_transform",
                "tensorflow_data_validation", "tensorflow_model_analysis")  # fmt: skip

# Takes a pickled function and its arguments, or nothing. Returns the fields of a Reply.
Entry = Callable[..., tuple[str, dict[str, str], Any]]


class Reply(NamedTuple):
    """`value` is what the function returned. It is not called if the versions differ."""

    host: str
    versions: dict[str, str]
    value: Any


class Versions:
    """The launcher's package versions. `entry` is the one function that is sent to workers."""

    def __init__(self) -> None:
        names = [*_ALWAYS, *filter(sys.modules.__contains__, _IF_IMPORTED)]
        self._own = _entry(names, {})()[1]
        self.entry = _entry(names, self._own)

    def check(self, reply: Reply) -> None:
        differences = [
            f"{name} is {reply.versions[name]} there and {own} here"
            for name, own in self._own.items()
            if reply.versions[name] != own
        ]
        if differences:
            raise Error(
                f"The worker on {reply.host} has other software: {'; '.join(differences)}. Install "
                "the same versions on every worker, and restart them."
            )


def _entry(names: list[str], expected: Mapping[str, str]) -> Entry:
    """Returns a function that is pickled whole, so it runs even where this package is absent."""

    def entry(function: bytes = b"", *arguments: Any) -> tuple[str, dict[str, str], Any]:
        import hashlib
        import importlib.metadata
        import importlib.util
        import pathlib
        import pickle
        import platform

        found = {"Python": platform.python_version().rpartition(".")[0], "tfx_audio": "absent"}
        for name in names:
            installed = importlib.metadata.distributions(name=name)
            found[name] = next((each.version for each in installed), "absent")
        if (spec := importlib.util.find_spec("tfx_audio")) and spec.origin:
            # Two checkouts can have one version number.
            sources = sorted(pathlib.Path(spec.origin).parent.rglob("*.py"))
            digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
            found["tfx_audio"] = f"source {digest.hexdigest()[:8]}"
        is_called = function and found == expected
        return platform.node(), found, pickle.loads(function)(*arguments) if is_called else None

    return entry
