"""The one way to extend fedsim: a model, algorithm, loss, metric, aggregator, attack or selection.

Each kind of part has a table of names. Its option takes a name from that table, `path.py:name`,
or, from Python, the class or function itself. Every form is loaded here, and then used alike.
"""

import contextlib
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

from fedsim.base import user_code
from fedsim.base.errors import InputError

Part = TypeVar("Part")


class Entry(Protocol):
    """A line of a table that says more about a part than where it is."""

    @property
    def builder(self) -> str: ...


# A table names each builder as "module:name" and does not import it, so that flags can be checked
# before TensorFlow loads.
Table = Mapping[str, str | Entry]


def load(flag: str, value: str, table: Table) -> Callable[..., Any]:
    """Returns the class or function that the option `flag` names."""
    if user_code.is_reference(value):
        return user_code.load(flag, value)
    entry = table[value]
    return pkgutil.resolve_name(entry if isinstance(entry, str) else entry.builder)


def build(flag: str, value: str, table: Table, base: type[Part], argument: object) -> Part:
    """Calls what the option names with `argument`. The result must be an instance of `base`."""
    with blamed(flag, value):
        part = load(flag, value, table)(argument)
    if not isinstance(part, base):
        raise InputError(
            f"--{flag}={value} returned a {type(part).__name__}. Make it a subclass of "
            f"fedsim.{base.__name__}."
        )
    return part


def blamed(flag: str, value: str) -> contextlib.AbstractContextManager[None]:
    """Reports a failure of a user's part as one message. A built-in part keeps its traceback."""
    if user_code.is_reference(value):
        return user_code.blamed(flag, value)
    return contextlib.nullcontext()
