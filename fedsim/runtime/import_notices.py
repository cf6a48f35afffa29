"""Hides the notices that TensorFlow prints as it loads, before it has read its own log level."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator

_STDERR = 2
# Abseil's preamble, and its lines of the lowest severity.
_NOTICE = re.compile(rb"WARNING: All log messages before absl::InitializeLog|I\d{4} \d\d:\d\d:")


@contextlib.contextmanager
def notices_hidden() -> Iterator[None]:
    """Holds back the process's standard error, and then prints all of it that is not a notice."""
    are_wanted = os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0"
    if are_wanted or "tensorflow" in sys.modules or sys.__stderr__ is None:
        yield
        return
    with os.fdopen(os.dup(_STDERR), "wb") as stderr, tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), _STDERR)  # The notices come from C++, which ignores `sys.stderr`.
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), _STDERR)
            held.seek(0)
            stderr.writelines(line for line in held if not _NOTICE.match(line))
