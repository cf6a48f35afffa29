"""Keeps a library's remarks out of fedsim's output."""

import contextlib
import logging
from collections.abc import Iterator


@contextlib.contextmanager
def hidden(name: str, below: int = logging.ERROR) -> Iterator[None]:
    """Hides a logger's lesser messages, and then puts its level back as the caller had it."""
    log = logging.getLogger(name)
    level = log.level
    log.setLevel(below)
    try:
        yield
    finally:
        log.setLevel(level)
