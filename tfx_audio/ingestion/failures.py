"""Carries an error from a worker to the launcher, so that users see a sentence."""

import json
import signal
from typing import Any

from tfx_audio.common import errors

_LONGEST_MESSAGE = 2000
_SAID = "Failure: "


def to_json(error: Exception, file_key: str) -> list[Any]:
    if isinstance(error, OSError):
        return ["OSError", error.errno, str(error)[:_LONGEST_MESSAGE]]
    if isinstance(error, errors.Error):
        return [type(error).__name__, None, str(error)[:_LONGEST_MESSAGE]]
    message = (
        f"Ingest stopped on an unexpected {repr(error)[:_LONGEST_MESSAGE]}"
        + (f" while reading {file_key.split(':', 3)[-1]}" if file_key else "")
        + ". That is not known to be a file's fault, so nothing was rejected for it. Run the same "
        "command again: it keeps what is finished, and --verbose shows the traceback."
    )
    return ["Error", None, message]


def from_json(failure: list[Any], out: str) -> Exception:
    kind, number, message = failure
    if kind == "OSError":
        return storage_error(number, message, out)
    error: Exception = getattr(errors, kind, errors.Error)(message)
    return error


def last_line(error: errors.Error) -> str:
    """Returns what a process prints last, for `ended` to raise again."""
    kind, _, message = to_json(error, "")
    return _SAID + json.dumps([kind, None, errors.without_beam_step(message)])


def ended(status: int, line: str, out: str) -> Exception:
    """Explains the end of a process from its exit status and the last line that it printed."""
    if status == -signal.SIGKILL:
        return errors.Error(
            f"A worker writing {out} was killed, perhaps for lack of memory. Run the same "
            "command again, with fewer workers if need be: it keeps what is finished."
        )
    if line.startswith(_SAID):
        return from_json(json.loads(line.removeprefix(_SAID)), out)
    return errors.Error(
        f"Beam failed while writing {out}: {line}. Check the Beam arguments, then run the same "
        "command again: it keeps what is finished."
    )


def storage_error(number: int | None, message: str, out: str) -> errors.DatasetError:
    is_full = number in errors.DISK_FULL
    problem = "The disk is full" if is_full else "Storage failed"
    fix = "Free some space" if is_full else "Fix that"
    return errors.DatasetError(
        f"{problem} while writing {out} ({message}). {fix}, then run the same command again: it "
        "keeps what is finished."
    )
