"""What counts as running out of memory, and how a client is tried again after it."""

from collections.abc import Callable
from typing import Protocol, TypeVar

Result = TypeVar("Result")

_RESOURCE_EXHAUSTED = 8  # The status code that TensorFlow and XLA share.


class WouldNotFitError(Exception):
    """A compiled program needs more memory than it may have, so it is not even started."""


class Shrinkable(Protocol):
    """A cohort whose members can be made to need less memory."""

    def shrink(self, member: int) -> bool:
        """Makes a member that ran out of memory need less. Returns False if it cannot."""

    def settle(self, member: int, fitted: bool) -> None:
        """Records whether a member fitted in memory on its own. One that did not is left out."""


def is_out_of_memory(error: BaseException) -> bool:
    """Recognises the errors of TensorFlow and JAX without importing either."""
    # JAX raises a RuntimeError in a program's first call, and a ValueError in later ones.
    if isinstance(error, RuntimeError | ValueError):
        return "RESOURCE_EXHAUSTED" in str(error) or "CUDA_ERROR_OUT_OF_MEMORY" in str(error)
    is_from_tensorflow = getattr(error, "error_code", None) == _RESOURCE_EXHAUSTED
    return is_from_tensorflow or isinstance(error, WouldNotFitError)


def if_it_fits(attempt: Callable[[], Result]) -> Result | None:
    """Returns the attempt's result, or None if it runs out of memory."""
    try:
        return attempt()
    except Exception as error:
        if is_out_of_memory(error):
            return None
        raise


def fit_alone(
    attempt: Callable[[], Result], cohort: Shrinkable, member: int
) -> tuple[Result | None, bool]:
    """Tries one client, with nothing else running, in ever smaller windows.

    Returns its result, or None if no window fits, and whether it ever failed.
    """
    result = if_it_fits(attempt)
    failed = result is None
    while result is None and cohort.shrink(member):
        result = if_it_fits(attempt)
    cohort.settle(member, fitted=result is not None)
    return result, failed
