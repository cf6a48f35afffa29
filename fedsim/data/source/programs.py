"""Runs a formatter or a checker on untrusted text, within limits of time and memory."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from fedsim.base.errors import InputError

MAX_SECONDS = 20
MAX_MEMORY_BYTES = 1 << 30


class ProgramResult(NamedTuple):
    """Whether a program succeeded, and what it printed."""

    succeeded: bool
    output: str  # Standard output. After a failure, standard error follows it.


def find(program: str, package: str) -> str:
    """Returns the path of a program, or raises an error that names its Debian package."""
    if path := shutil.which(program):
        return path
    raise InputError(
        f"{program} is needed and is not on PATH. Install it; on Debian or Ubuntu: "
        f"sudo apt-get install {package}"
    )


def run(
    command: Sequence[str], text: str = "", seconds: int = 0, limit_memory: bool = True
) -> ProgramResult:
    """Runs a command with `text` as its input, for `seconds` or else MAX_SECONDS at most."""
    seconds = seconds or MAX_SECONDS
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            if limit_memory:  # This is early enough, since the program has no input yet.
                _limit_memory(process.pid)
            output, errors = process.communicate(text.encode(errors="replace"), seconds)
        except subprocess.TimeoutExpired:
            return ProgramResult(False, f"error: no answer within {seconds} seconds")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # This also ends all that it has started.
    succeeded = process.returncode == 0
    if not succeeded:
        output += errors
    return ProgramResult(succeeded, output.decode(errors="replace"))


def _limit_memory(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        resource.prlimit(pid, resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
