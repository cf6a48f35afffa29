"""Finding the class that an option names, however a person or Python writes its label."""

import contextlib
from collections.abc import Callable, Sequence

_TRUTH_VALUES = {"false": 0.0, "true": 1.0}


def find(label: str, classes: Sequence[str]) -> int | None:
    """Returns the number of the only class that the label can mean, or None."""
    comparisons: list[Callable[[str], object]] = [str, _caseless, _as_number]
    for compared in comparisons:
        wanted = compared(label)
        meant = [index for index, name in enumerate(classes) if compared(name) == wanted]
        if len(meant) == 1:
            return meant[0]
    return None


def _caseless(name: str) -> str:
    return " ".join(name.casefold().split())


def _as_number(name: str) -> float | str:
    with contextlib.suppress(ValueError):
        return float(name)
    return _TRUTH_VALUES.get(_caseless(name), name)
