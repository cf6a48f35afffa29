"""Parses --axis and --range: the name of a flag, and the values that it takes."""

import csv
import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
from absl import flags

from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.options import Option, options_of
from fedsim.training.config import RunConfig

MAX_VALUES = 10_000
DEFAULT = "default"  # As a value, this word leaves the flag out.

_SHARED_OPTIONS = (
    "experiment_name",
    "root_output_dir",
    "resume",
    "runtime",
    "ray_address",
    "workers",
)
# Values between the bounds are rounded, so that the cells' names stay readable.
_LOG_DIGITS = 3
_LINEAR_DIGITS = 12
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
    axes = {}
    for text in texts:
        declared, values_text = _split_name("axis", text)
        if _is_span(declared, values_text):
            axes[declared.name] = _parse_spaced_values(declared, values_text)
        else:
            axes[declared.name] = _parse_list(declared, values_text)
    return axes


def parse_ranges(texts: Iterable[str]) -> dict[str, Domain]:
    """Returns the span or the choices of each --range."""
    ranges: dict[str, Domain] = {}
    for text in texts:
        declared, values_text = _split_name("range", text)
        if not _is_span(declared, values_text):
            ranges[declared.name] = _parse_list(declared, values_text)
        elif values_text.count(":") == 2:
            ranges[declared.name] = _parse_span(declared, values_text)
        else:
            raise InputError(f"--range={text}: write log:LOW:HIGH or linear:LOW:HIGH.")
    return ranges


def flag_text(value: object) -> str:
    """Returns the text that a flag reads as `value`."""
    if value is None:
        return DEFAULT
    if isinstance(value, list | tuple):
        return flags.CsvListSerializer(",").serialize(list(value)) if value else ""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def _split_name(flag: str, text: str) -> tuple[Option, str]:
    """Returns the option that NAME=VALUES names, and the text of the values."""
    name, _, values_text = text.partition("=")
    name = name.strip().lstrip("-")
    values_text = values_text.strip()
    options = options_of(RunConfig)
    if not values_text:
        raise InputError(f"--{flag}={text} has no values. Write --{flag}=NAME=VALUE,VALUE,...")
    if name not in options:
        raise InputError(
            f"--{flag}: fedsim train has no flag --{name}.{did_you_mean(name, options)}"
        )
    if name in _SHARED_OPTIONS:
        raise InputError(f"--{flag}: all runs share one --{name}. Give it as a plain flag.")
    return options[name], values_text


def _is_span(declared: Option, text: str) -> bool:
    scale, colon, _ = text.partition(":")
    names_a_scale = colon == ":" and scale.strip().lower() in ("log", "linear")
    return names_a_scale and declared.kind in (int, float)


def _parse_value(declared: Option, text: str) -> Any:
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
    span = Span(
        low=_parse_value(declared, low),
        high=_parse_value(declared, high),
        log=scale.strip().lower() == "log",
    )
    if span.low >= span.high or (span.log and span.low <= 0):
        raise InputError(
            f"The range {text} of --{declared.name} must go from low to high, and above 0 for log."
        )
    return span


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
    if declared.kind is int:
        inner = [round(value) for value in inner]
    else:
        digits = _LOG_DIGITS if span.log else _LINEAR_DIGITS
        inner = [float(f"{value:.{digits}g}") for value in inner]
    values = [span.low, *inner, span.high]
    if values != sorted(set(values)):
        raise InputError(
            f"--axis={declared.name}={text}: some values are equal once rounded. Lower the count, "
            "or list them."
        )
    return values
