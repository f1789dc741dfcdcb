"""The errors that users can act on. Each message names the input, the cause and the fix."""

import errno
import importlib
from types import ModuleType

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# The cause of a DecodeError that is no fault of the file's, and so is never a reject.
NEEDS_EXTRA = "needs-extra"


class Error(Exception):
    """Base of every error that tfx_audio raises on purpose.

    Its message names the input, the cause and the fix.

    Examples:
        >>> try:
        ...     tfx_audio.read_audio("gone.wav")
        ... except tfx_audio.Error as error:
        ...     print(error)
        gone.wav: there is no such file...
    """


class OptionError(Error, ValueError):
    """An argument or option has a value that cannot work.

    Examples:
        >>> tfx_audio.ingest("recordings", "other", sample_rate=-1)
        Traceback (most recent call last):
        tfx_audio.common.errors.OptionError: ...
    """


class CorpusError(Error, ValueError):
    """A corpus, or the rows given to a writer, cannot be turned into a dataset.

    Examples:
        >>> tfx_audio.write([{"a": 1}, {"b": 2}], "uneven")
        Traceback (most recent call last):
        tfx_audio.common.errors.CorpusError: ...
    """


class DatasetError(Error):
    """A dataset is missing, unfinished, damaged, or in the way of a new one.

    Examples:
        >>> tfx_audio.Records("recordings")
        Traceback (most recent call last):
        tfx_audio.common.errors.DatasetError: ...
    """


class MissingExtraError(Error, ImportError):
    """The work needs an optional dependency that is not installed.

    Its message has the command that installs it.

    Examples:
        >>> issubclass(tfx_audio.MissingExtraError, ImportError)
        True
    """


class DecodeError(Error, ValueError):
    """One input holds no usable audio.

    Args:
        message: The input, the cause and the fix.
        cause: A short fixed word, such as "truncated", by which rejects are counted. It is kept
            as an attribute.

    Examples:
        >>> try:
        ...     tfx_audio.read_audio("gone.wav")
        ... except tfx_audio.DecodeError as error:
        ...     print(error.cause)
        missing
    """

    def __init__(self, message: str, cause: str = "unreadable") -> None:
        super().__init__(message)
        self.cause = cause


def without_beam_step(message: str) -> str:
    """Removes the name of the step that Beam appends to an error's message."""
    return message.partition(" [while running")[0]


def install_hint(extra: str) -> str:
    """Says how to add an extra."""
    return (
        f"Install the `{extra}` extra: pip install '.[{extra}]' in a checkout of tfx_audio, "
        f"or 'tfx-audio[{extra}] @ git+URL' with its git URL."
    )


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
