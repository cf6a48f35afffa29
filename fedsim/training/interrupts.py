"""Ctrl-C and SIGTERM, raised as KeyboardInterrupt, but never in the middle of a write.

Python raises an interrupt wherever the main thread happens to be, and libraries do not expect it
everywhere. A finalizer swallows it, TensorFlow's scopes turn it into another error, and `threading`
is left with a lock that nobody releases. So here a signal only starts a timer, which looks for a
safe moment to raise it, and raises it again if it gets lost.
"""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from types import FrameType

from fedsim.base.errors import FedsimError

_INTERRUPTS = (signal.SIGINT, signal.SIGTERM)
_TICK_SECONDS = 0.01
_PATIENCE_SECONDS = 1.0  # After this, even a library that is still at work is interrupted.

_Handler = Callable[[int, FrameType | None], object]


@contextlib.contextmanager
def raised() -> Iterator[None]:
    """Either signal ends this block with KeyboardInterrupt. A second one is raised at once."""
    listener = _Listener()
    try:
        with listener:
            yield
    except Exception as error:
        # An error of fedsim's own, such as a full disk while saving, matters more to the user.
        if listener.has_signal and not isinstance(error, FedsimError):
            raise KeyboardInterrupt from error
        raise
    if listener.has_signal:
        raise KeyboardInterrupt


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Within this, either signal waits, and is raised when the block has ended."""
    received = []
    with _handled_by(lambda number, _: received.append(number), _INTERRUPTS):
        yield
    if received:
        raise KeyboardInterrupt


class _Listener(contextlib.ExitStack):
    """Handles the signals in its `with` block. It borrows SIGALRM only once one has come."""

    def __init__(self) -> None:
        super().__init__()
        self.has_signal = False
        self._deadline = 0.0
        self._last_place: tuple[FrameType, int] | None = None  # A call, and its instruction.
        self.enter_context(_handled_by(self._on_signal, _INTERRUPTS))

    def _on_signal(self, _number: int, _frame: FrameType | None) -> None:
        if self.has_signal or _is_cleaning_up():
            raise KeyboardInterrupt
        self.has_signal = True
        self._deadline = time.monotonic() + _PATIENCE_SECONDS
        self.enter_context(_handled_by(self._on_tick, [signal.SIGALRM]))
        earlier_timer = signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
        self.callback(signal.setitimer, signal.ITIMER_REAL, *earlier_timer)

    def _on_tick(self, _number: int, frame: FrameType | None) -> None:
        if frame is None or _is_cleaning_up():
            return
        module = frame.f_globals.get("__name__", "")
        if module == __name__:  # Handlers are being changed.
            return
        place = (frame, frame.f_lasti)
        is_waiting = place == self._last_place
        self._last_place = place
        if module.startswith("fedsim.") or is_waiting or time.monotonic() > self._deadline:
            signal.raise_signal(signal.SIGINT)  # As a signal, so that `deferred` can hold it back.


def _is_cleaning_up() -> bool:
    """Whether this thread is in an `except` or `finally` clause that an interrupt has led to."""
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


@contextlib.contextmanager
def _handled_by(handler: _Handler, numbers: Sequence[int]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # Only it gets signals.
        numbers = []
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous or signal.SIG_DFL)
