"""One signal ends a block with KeyboardInterrupt, whatever a library is doing when it comes.

This file is not part of the package, so its functions stand for those of a library.
"""

import contextlib
import signal
import threading
import time

import pytest

from fedsim import InputError
from fedsim.training import interrupts

LONG = 30  # Seconds that no test waits for unless it fails.


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM])
def send(request):
    return lambda: signal.raise_signal(request.param)


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(interrupts, "_PATIENCE_SECONDS", 2 * LONG)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(interrupts, "_PATIENCE_SECONDS", 0)


def keep_busy(seconds):
    """Recurses, since a loop comes back to the same place, which looks like waiting."""
    end = time.monotonic() + seconds

    def go_on(depth):
        if depth and time.monotonic() < end:
            go_on(depth - 1)
            go_on(depth - 1)

    go_on(60)


def wait_for_the_interrupt():
    threading.Event().wait(LONG)
    pytest.fail("The signal was lost.")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_signal_in_a_finalizer_is_raised_after_it(send, patient):
    class Garbage:
        def __del__(self):
            send()

    with pytest.raises(KeyboardInterrupt), interrupts.raised():
        Garbage()
        wait_for_the_interrupt()


def test_a_library_is_not_stopped_while_it_holds_a_lock(send, patient):
    lock = threading.Lock()
    with pytest.raises(KeyboardInterrupt), interrupts.raised():
        lock.acquire()
        send()
        keep_busy(0.1)
        lock.release()
        wait_for_the_interrupt()
    assert not lock.locked()


def test_a_library_that_stays_busy_is_stopped(send, impatient):
    with pytest.raises(KeyboardInterrupt), interrupts.raised():
        send()
        keep_busy(LONG)
        pytest.fail("The signal was lost.")


def test_an_interrupt_that_is_swallowed_is_raised_again(send):
    with pytest.raises(KeyboardInterrupt), interrupts.raised():
        with contextlib.suppress(KeyboardInterrupt):
            send()
            wait_for_the_interrupt()
        wait_for_the_interrupt()


@pytest.mark.parametrize(
    "error, ending", [(RuntimeError, KeyboardInterrupt), (InputError, InputError)]
)
def test_only_an_error_of_fedsim_replaces_the_interrupt(send, error, ending):
    with pytest.raises((KeyboardInterrupt, error)) as caught, interrupts.raised():
        try:
            send()
            wait_for_the_interrupt()
        except KeyboardInterrupt:
            raise error("Cleaning up has failed.") from None
    assert caught.type is ending


def test_a_signal_at_the_very_end_is_not_lost(send):
    with pytest.raises(KeyboardInterrupt), interrupts.raised():
        send()


def test_cleaning_up_goes_on_until_a_second_signal(send, impatient):
    done = []
    with pytest.raises(KeyboardInterrupt), interrupts.raised():
        try:
            send()
            wait_for_the_interrupt()
        finally:
            time.sleep(0.1)
            done.append("after one signal")
            send()
            done.append("after two")
    assert done == ["after one signal"]


def test_a_write_that_begins_after_the_signal_is_completed(send, patient):
    done = []
    with pytest.raises(KeyboardInterrupt), interrupts.raised():
        send()
        with interrupts.deferred():
            time.sleep(0.1)
            done.append("the write")
        wait_for_the_interrupt()
    assert done == ["the write"]


def test_the_handlers_and_the_alarm_of_the_caller_are_restored(send):
    def own_handler(number, frame):
        pytest.fail("The alarm has rung.")

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)
    earlier = signal.signal(signal.SIGALRM, own_handler)
    handlers = list(map(signal.getsignal, numbers))
    signal.alarm(1000)
    try:
        with pytest.raises(KeyboardInterrupt), interrupts.raised(), interrupts.raised():
            send()
            wait_for_the_interrupt()
        assert list(map(signal.getsignal, numbers)) == handlers
        assert signal.getitimer(signal.ITIMER_REAL) == (pytest.approx(1000, abs=LONG), 0)
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, earlier)
