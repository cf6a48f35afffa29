"""Parses --axis and --range: the name of a flag, and the values that it takes.

The name may also be that of one keyword argument, as in model_arg.units. Only the run knows the
type of such a value, so it stays the text that was typed, unless it is a number from a span.
"""

import csv
import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from absl import flags

from fedsim.base import keywords
from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.options import Option, options_of
from fedsim.training.config import RunConfig
from fedsim.training.flag_writing import DEFAULT

MAX_VALUES = 10_000

_SHARED_OPTIONS = (
    "experiment_name",
    "root_output_dir",
    "resume",
    "overwrite",
    "runtime",
    "ray_address",
    "workers",
)
# Values between the bounds are rounded, so that the cells' names stay readable.
_LOG_DIGITS = 3
_LINEAR_DIGITS = 12
_RATIO_AFTER_ZERO = 2
_LARGEST_BOUND = 2**63
_PARSERS: dict[type, flags.ArgumentParser] = {
    int: flags.IntegerParser(),
    float: flags.FloatParser(),
    bool: flags.BooleanParser(),
    str: flags.ArgumentParser(),
    tuple: flags.ListParser(),
}


@dataclasses.dataclass(frozen=True)
class Span:
    """The numbers from `low` to `high`, on a log or a linear scale. Whole bounds mean integers."""

    low: float
    high: float
    log: bool


# Where a sweep searches one option: between two bounds, or among choices.
Domain = Span | list[Any]


def parse_axes(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Returns the values of each --axis, in which None stands for leaving the flag out.

    A later axis replaces one of the same name.
    """
    named = (_split_name("axis", text) for text in texts)
    return {declared.name: parse_axis(declared, values_text) for declared, values_text in named}


def parse_axis(declared: Option, text: str) -> list[Any]:
    """Returns the values of one axis, from the text after its name."""
    if _is_span(declared, text):
        return _parse_spaced_values(declared, text)
    return _parse_list(declared, text)


def parse_ranges(texts: Iterable[str]) -> dict[str, Domain]:
    """Returns the span or the choices of each --range."""
    named = (_split_name("range", text) for text in texts)
    return {declared.name: parse_range(declared, values_text) for declared, values_text in named}


def parse_range(declared: Option, text: str) -> Domain:
    """Returns the span or the choices of one range, from the text after its name."""
    if not _is_span(declared, text):
        return _parse_list(declared, text)
    if text.count(":") != 2:
        raise InputError(f"--range={declared.name}={text}: write log:LOW:HIGH or linear:LOW:HIGH.")
    return _parse_span(declared, text)


def option_named(flag: str, name: str) -> Option:
    """Returns the option that an axis or a range varies, under that name, or refuses the name."""
    options = options_of(RunConfig)
    owner, dot, argument = name.partition(".")
    if owner not in options or (dot and not options[owner].is_keywords):
        hint = did_you_mean(owner, options) if owner not in options else ""
        raise InputError(f"--{flag}: fedsim train has no flag --{name}.{hint}")
    if owner in _SHARED_OPTIONS:
        raise InputError(f"--{flag}: all runs share one --{name}. Give it as a plain flag.")
    if options[owner].is_keywords and not argument.isidentifier():
        raise InputError(f"--{flag}: name one argument, as in --{flag}={owner}.NAME=A,B.")
    return dataclasses.replace(options[owner], name=name)


def flag_of(name: str) -> str:
    """Returns the flag that an axis or a range sets: model_arg for model_arg.units."""
    return name.partition(".")[0]


def one_by_one(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options with an entry for each keyword argument, named as its axis would be."""
    declared = options_of(RunConfig)
    entries: dict[str, Any] = {}
    for name, value in options.items():
        if declared[name].is_keywords and value is not None:
            arguments = keywords.by_name(declared[name].clean(value))
            entries |= {f"{name}.{argument}": text for argument, text in arguments.items()}
        else:
            entries[name] = value
    return entries


def beyond(name: str, numbers: Sequence[float]) -> float | None:
    """Returns the value that follows the last of these by the ratio of the last two.

    It is None if the option cannot take such a value.
    """
    *_, inner, outer = numbers
    if not (outer > 0 and 0 <= inner < math.inf):
        return None
    exact = outer * (outer / inner if inner else _RATIO_AFTER_ZERO)
    if isinstance(inner, int) and isinstance(outer, int):
        rounded: list[float] = [max(1, round(exact))]
    else:
        rounded = [float(f"{exact:.{digits}g}") for digits in range(2, _LINEAR_DIGITS)]
    value = next((value for value in rounded if (value - outer) * (outer - inner) > 0), None)
    declared = option_named("tune", name)
    if value is None or declared.is_keywords:
        return value
    try:
        return declared.clean(value)
    except InputError:
        return None


def _split_name(flag: str, text: str) -> tuple[Option, str]:
    """Returns the option that NAME=VALUES names, and the text of the values."""
    name, _, values_text = text.partition("=")
    name = name.strip().lstrip("-")
    values_text = values_text.strip()
    if not values_text:
        raise InputError(f"--{flag}={text} has no values. Write --{flag}=NAME=VALUE,VALUE,...")
    return option_named(flag, name), values_text


def _is_span(declared: Option, text: str) -> bool:
    scale, colon, _ = text.partition(":")
    names_a_scale = colon == ":" and scale.strip().lower() in ("log", "linear")
    return names_a_scale and (declared.is_keywords or declared.kind in (int, float))


def _parse_value(declared: Option, text: str) -> Any:
    if declared.is_keywords:
        return text.strip()
    try:
        value = _PARSERS[declared.kind].parse(text.strip())
    except (ValueError, flags.Error):
        if declared.kind in (int, float):
            kind = "a whole number" if declared.kind is int else "a number"
            raise InputError(
                f'--{declared.name} takes {kind}, not "{text}". Put commas between values, and '
                "use a point for decimals; or give a log: or linear: range (see --help)."
            ) from None
        value = text  # The option has a message of its own for this.
    return declared.clean(value)


def _parse_list(declared: Option, text: str) -> list[Any]:
    """Parses VALUE,VALUE,... A value that has commas of its own stands in double quotes."""
    try:
        [items] = csv.reader([text.rstrip(", ")], skipinitialspace=True, strict=True)
    except csv.Error as error:
        raise InputError(f"The values of --{declared.name} cannot be read: {error}.") from error
    if not 0 < len(items) <= MAX_VALUES:
        raise InputError(f"--{declared.name} must have from 1 to {MAX_VALUES:,} values.")
    return [
        None if item.strip().lower() == DEFAULT else _parse_value(declared, item) for item in items
    ]


def _parse_span(declared: Option, text: str) -> Span:
    """Parses the SCALE:LOW:HIGH with which the text begins."""
    scale, low, high, *_ = text.split(":")
    bounds = [_parse_bound(declared, low), _parse_bound(declared, high)]
    if any(isinstance(bound, float) for bound in bounds):
        bounds = [float(bound) for bound in bounds]
    span = Span(bounds[0], bounds[1], log=scale.strip().lower() == "log")
    if span.low >= span.high or (span.log and span.low <= 0):
        raise InputError(
            f"The range {text} of --{declared.name} must go from low to high, and above 0 for log."
        )
    return span


def _parse_bound(declared: Option, text: str) -> float:
    if not declared.is_keywords:
        return _parse_value(declared, text)
    bound = keywords.literal(text.strip())
    if type(bound) not in (int, float) or not abs(bound) < _LARGEST_BOUND:
        raise InputError(f'The range of --{declared.name} must be between numbers, not "{text}".')
    return bound


def _parse_spaced_values(declared: Option, text: str) -> list[float]:
    """Parses SCALE:LOW:HIGH:COUNT into that many values, evenly spaced on the scale."""
    count = text.split(":")[-1].strip()
    # Unlike `int`, `float` takes any number of digits.
    if text.count(":") != 3 or not count.isdecimal() or not 2 <= float(count) <= MAX_VALUES:
        raise InputError(
            f"--axis={declared.name}={text}: write log:LOW:HIGH:COUNT or linear:LOW:HIGH:COUNT, "
            f"with a count from 2 to {MAX_VALUES:,}."
        )
    span = _parse_span(declared, text)
    spacing = np.geomspace if span.log else np.linspace
    inner = spacing(span.low, span.high, int(count))[1:-1].tolist()
    if isinstance(span.low, int):
        inner = [round(value) for value in inner]
    else:
        digits = _LOG_DIGITS if span.log else _LINEAR_DIGITS
        inner = [float(f"{value:.{digits}g}") for value in inner]
    values = [span.low, *inner, span.high]
    if values != sorted(set(values)):
        is_whole_by_spelling = declared.is_keywords and isinstance(span.low, int)
        hint = f" For fractions, write {span.high}.0." if is_whole_by_spelling else ""
        raise InputError(
            f"--axis={declared.name}={text}: some values are equal once rounded. Lower the count, "
            f"or list them.{hint}"
        )
    return values
