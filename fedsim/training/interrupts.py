"""Ctrl-C and SIGTERM, raised as KeyboardInterrupt, but never in the middle of a write."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType


@contextlib.contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    in_main = threading.current_thread() is threading.main_thread()  # Only it gets signals.
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous or signal.SIG_DFL)


def raised() -> contextlib.AbstractContextManager[None]:
    """Within this, SIGTERM raises KeyboardInterrupt as Ctrl-C does."""
    return _handled_by(signal.default_int_handler)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Within this, either signal waits, and is raised when the block has ended."""
    received = []
    with _handled_by(lambda number, _: received.append(number)):
        yield
    if received:
        raise KeyboardInterrupt
