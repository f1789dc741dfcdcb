"""Carries an error from a worker to the launcher, so that users see a sentence."""

import errno
from typing import Any

from tfx_audio.common import errors

_LONGEST_MESSAGE = 2000


def to_json(error: Exception) -> list[Any]:
    number = error.errno if isinstance(error, OSError) else None
    kind = "OSError" if isinstance(error, OSError) else type(error).__name__
    return [kind, number, str(error)[:_LONGEST_MESSAGE]]


def from_json(failure: list[Any], out: str) -> Exception:
    kind, number, message = failure
    if kind == "OSError":
        return storage_error(number, message, out)
    error: Exception = getattr(errors, kind, errors.Error)(message)
    return error


def storage_error(number: int | None, message: str, out: str) -> errors.DatasetError:
    is_full = number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    problem = "The disk is full" if is_full else "Storage failed"
    fix = "Free some space" if is_full else "Mend that"
    return errors.DatasetError(
        f"{problem} while writing {out} ({message}). {fix}, then run the same command again: it "
        "keeps what is finished."
    )
