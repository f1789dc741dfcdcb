"""Carries an error from a worker to the launcher, so that users see a sentence."""

from typing import Any

from tfx_audio.common import errors

_LONGEST_MESSAGE = 2000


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


def storage_error(number: int | None, message: str, out: str) -> errors.DatasetError:
    is_full = number in errors.DISK_FULL
    problem = "The disk is full" if is_full else "Storage failed"
    fix = "Free some space" if is_full else "Fix that"
    return errors.DatasetError(
        f"{problem} while writing {out} ({message}). {fix}, then run the same command again: it "
        "keeps what is finished."
    )
