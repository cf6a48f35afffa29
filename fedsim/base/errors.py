"""The failures that fedsim reports as one message, without a traceback."""

import difflib
import errno
import sqlite3
from collections.abc import Iterable
from pathlib import Path

# With this variable set to 1, a transient fault exits with the status below, so that a Kubernetes
# Job can try again.
TEMPFAIL_VARIABLE = "FEDSIM_TEMPFAIL"
TEMPFAIL_STATUS = 75  # EX_TEMPFAIL of sysexits.h.

NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
_FAILING_DISK = {errno.EIO, errno.EREMOTEIO, errno.ESTALE, errno.ENOTCONN, errno.ENOLCK}
_NO_NETWORK = {errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH}
_BUSY_MACHINE = {errno.EAGAIN, errno.EBUSY, errno.ENFILE, errno.ENOMEM}
_TRANSIENT_IN_SQLITE = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_PROTOCOL")


class FedsimError(Exception):
    """A failure whose message names the cause and the fix."""

    exit_status = 2


class InputError(FedsimError, ValueError):
    """A flag, a file or the machine cannot be used as given."""


class TransientError(InputError):
    """A fault of the moment, such as a full disk or a held lock: the same command may yet work."""


class DivergedError(FedsimError):
    """Training produces only non-finite numbers."""

    exit_status = 3


def is_transient(error: BaseException | None) -> bool:
    """Whether the error, or one that it was raised from, may pass with no change to the input."""
    match error:
        case None:
            return False
        case TransientError() | ConnectionError() | TimeoutError():
            return True
        case OSError() if error.errno in NO_ROOM | _FAILING_DISK | _NO_NETWORK | _BUSY_MACHINE:
            return True
        case sqlite3.Error():
            return getattr(error, "sqlite_errorname", "").startswith(_TRANSIENT_IN_SQLITE)
    return is_transient(error.__cause__)


def caused_by(cause: BaseException, message: str) -> InputError:
    """Returns an error with this message, which is a `TransientError` if the cause may pass."""
    return TransientError(message) if is_transient(cause) else InputError(message)


def later_format(path: Path) -> InputError:
    """Returns the error for a file whose format version is above this release's."""
    return InputError(f"{path} was written by a later fedsim. Upgrade fedsim to read it.")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Returns a sentence to append to a message, or nothing if no choice is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f' Did you mean "{by_folded[close[0]]}"?' if close else ""
