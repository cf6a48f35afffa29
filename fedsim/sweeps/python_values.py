"""Takes axes and ranges from Python, as `values` takes them from the command line."""

import itertools
import logging
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fedsim.base import keywords, user_code
from fedsim.base.errors import InputError
from fedsim.base.options import Option
from fedsim.base.user_code import ObjectReference
from fedsim.sweeps import values
from fedsim.sweeps.values import MAX_VALUES, Domain

_log = logging.getLogger(__name__)


def axes_of(given: Mapping[str, Iterable[object]]) -> dict[str, list[Any]]:
    """Returns the values of each axis. A text is read as --axis reads it."""
    axes = {}
    for declared, items in _by_option("axis", given):
        if isinstance(items, str):
            axes[declared.name] = values.parse_axis(declared, items)
        else:
            axes[declared.name] = _cleaned(declared, items)
    return axes


def ranges_of(given: Mapping[str, Iterable[object]]) -> dict[str, Domain]:
    """Returns the span or the choices of each range. A text is read as --range reads it."""
    ranges = {}
    for declared, items in _by_option("range", given):
        if isinstance(items, str):
            ranges[declared.name] = values.parse_range(declared, items)
        else:
            _refuse_pair_of_numbers(declared, items)
            ranges[declared.name] = _cleaned(declared, items)
    return ranges


def groups_of(together: str | Iterable[str | Iterable[str]]) -> list[str]:
    """Returns the texts of --together, from the names of one group or from several groups."""
    items = [together] if isinstance(together, str) else list(together)
    texts = [item if isinstance(item, str) else ",".join(item) for item in items]
    is_one_group = not any("," in text for text in texts)
    return [",".join(texts)] if is_one_group else texts


def _by_option(
    flag: str, given: Mapping[str, Iterable[object]]
) -> list[tuple[Option, Iterable[object]]]:
    if not isinstance(given, Mapping):
        raise InputError(
            f"Give a dict from the name of each {flag} to its values, such as "
            '{"client_batch_size": [10, 20]}.'
        )
    return [(values.option_named(flag, str(name)), items) for name, items in given.items()]


def _refuse_pair_of_numbers(declared: Option, items: Iterable[object]) -> None:
    """Other libraries take such a pair for the bounds of a range."""
    if not isinstance(items, tuple) or len(items) != 2:
        return
    if all(isinstance(item, numbers.Real) and not isinstance(item, bool) for item in items):
        low, high = items
        raise InputError(
            f"The range {items} of {declared.name} could be two bounds or two choices. Write "
            f'"linear:{low}:{high}", "log:{low}:{high}" or [{low}, {high}].'
        )


def _cleaned(declared: Option, items: Iterable[object]) -> list[Any]:
    is_list = isinstance(items, Iterable) and not isinstance(items, Mapping | pd.DataFrame)
    listed = list(itertools.islice(items, MAX_VALUES + 1)) if is_list else []
    if not 0 < len(listed) <= MAX_VALUES:
        raise InputError(f"{declared.name} must have a list of 1 to {MAX_VALUES:,} values.")
    listed = [item.item() if isinstance(item, np.generic) else item for item in listed]
    if declared.is_keywords:
        return [keywords.text_of(declared.name, item) for item in listed]
    cleaned = [None if item is None else declared.clean(item) for item in listed]
    names = _ObjectNames(declared.name)
    return [
        tuple(map(names.distinct, value)) if isinstance(value, tuple) else names.distinct(value)
        for value in cleaned
    ]


class _ObjectNames:
    """Numbers the objects of an axis that share a name, since their names tell the cells apart."""

    def __init__(self, axis: str):
        self._axis = axis
        self._taken: dict[str, ObjectReference] = {}

    def distinct(self, value: object) -> object:
        if not isinstance(value, ObjectReference):
            return value
        reference = value
        number = 1
        while self._taken.get(reference, reference).target is not value.target:
            number += 1
            reference = ObjectReference(value.target, f"{user_code.name_of(value)}_{number}")
        if number > 1 and reference not in self._taken:
            _log.warning("%s has another %s, which is called %s.", self._axis, value, reference)
        self._taken[reference] = reference
        return reference
