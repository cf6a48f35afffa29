"""Matches a model's inputs and outputs to the data, by their names and shapes."""

import re
from collections.abc import Sequence

_MOST_LISTED = 30


def find(wanted: str, names: Sequence[str]) -> int | None:
    """Returns the index of the one name that `wanted` stands for, if there is one.

    Keras does not allow every character in a name, so `jitter_abs` also finds "Jitter(Abs)".
    """
    if wanted in names:
        return names.index(wanted)
    alike = [index for index, name in enumerate(names) if _words(name) == _words(wanted)]
    return alike[0] if len(alike) == 1 else None


def listed(names: Sequence[str]) -> str:
    """Joins the first of the names with commas, for a message."""
    shown = ", ".join(names[:_MOST_LISTED])
    return f"{shown} and {len(names) - _MOST_LISTED:,} more" if names[_MOST_LISTED:] else shown


def without_ones(shape: Sequence[int]) -> list[int]:
    """Returns a shape without its axes of length 1, which may be added and dropped freely."""
    return [length for length in shape if length != 1]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())
