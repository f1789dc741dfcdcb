"""The errors that users can act on. Each message names the input, the cause and the fix."""

import errno
import importlib
from types import ModuleType

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Error(Exception):
    """Base of every error that tfx_audio raises on purpose."""


class OptionError(Error, ValueError):
    """An argument or option has a value that cannot work."""


class CorpusError(Error, ValueError):
    """A corpus, or the rows given to a writer, cannot be turned into a dataset."""


class DatasetError(Error):
    """A dataset is missing, unfinished, damaged, or in the way of a new one."""


class MissingExtraError(Error, ImportError):
    """The work needs an optional dependency that is not installed."""


class DecodeError(Error, ValueError):
    """One input holds no usable audio.

    Attributes:
        cause: A short fixed word, such as "truncated", by which rejects are counted.
    """

    def __init__(self, message: str, cause: str = "unreadable") -> None:
        super().__init__(message)
        self.cause = cause


def install_hint(extra: str) -> str:
    """Says how to add an extra."""
    return f"Install the `{extra}` extra: pip install '.[{extra}]' in a checkout of tfx_audio."


def import_extra(module: str, *, extra: str, needed_for: str) -> ModuleType:
    """Imports an optional dependency, or says how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise MissingExtraError(
            f"{needed_for} needs {error.name}, which is not installed. {install_hint(extra)}"
        ) from None
