"""Whether fedsim owns the Python interpreter, or is a guest in someone else's program.

By default it is a guest, and undoes whatever it changes. The `fedsim` command and its worker
processes call `take_over`, after which fedsim may make lasting changes that save time.
"""

import contextlib
import os
import random
from collections.abc import Iterator, Mapping

_is_ours = False


def take_over() -> None:
    """Declares that this process runs nothing but fedsim."""
    global _is_ours
    _is_ours = True


def is_ours() -> bool:
    """Returns whether fedsim may make lasting changes to the interpreter."""
    return _is_ours


@contextlib.contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets environment variables. A guest restores them after the block."""
    earlier = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        if not _is_ours:
            for name, value in earlier.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value


def environment_defaults(variables: Mapping[str, str]) -> contextlib.AbstractContextManager[None]:
    """Sets only those environment variables that the user has not set, as `environment` does."""
    unset = {name: value for name, value in variables.items() if name not in os.environ}
    return environment(unset)


@contextlib.contextmanager
def random_state_restored() -> Iterator[None]:
    """Undoes the draws that libraries make from the global generators as they load."""
    import numpy as np  # The command imports this module first of all, and --help needs no NumPy.

    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
