"""The text of an axis or a range: a flag's name, and the values that it takes."""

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
DEFAULT = "default"

_SHARED = ("experiment_name", "root_output_dir", "resume", "runtime", "ray_address", "workers")
_PARSERS: dict[type, flags.ArgumentParser] = {
    int: flags.IntegerParser(),
    float: flags.FloatParser(),
    bool: flags.BooleanParser(),
    str: flags.ArgumentParser(),
    tuple: flags.ListParser(),
}


@dataclasses.dataclass(frozen=True)
class Span:
    low: Any
    high: Any
    log: bool


def axes(texts: Iterable[str]) -> dict[str, list[Any]]:
    """None stands for a flag that is left out. A later axis replaces one of the same name."""
    found = {}
    for text in texts:
        declared, values, bounds = _split("axis", text)
        found[declared.name] = _spaced(declared, values) if bounds else _listed(declared, values)
    return found


def ranges(texts: Iterable[str]) -> dict[str, Span | list[Any]]:
    found: dict[str, Span | list[Any]] = {}
    for text in texts:
        declared, values, bounds = _split("range", text)
        if bounds and len(bounds) != 2:
            raise InputError(f"--range={text}: write log:LOW:HIGH or linear:LOW:HIGH.")
        found[declared.name] = _span(declared, values) if bounds else _listed(declared, values)
    return found


def spell(value: Any) -> str:
    """The text that a flag reads as `value`."""
    if value is None:
        return DEFAULT
    if isinstance(value, list | tuple):
        return flags.CsvListSerializer(",").serialize(list(value)) if value else ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _split(flag: str, text: str) -> tuple[Option, str, list[str]]:
    name, _, values = map(str.strip, text.partition("="))
    name, options = name.lstrip("-"), options_of(RunConfig)
    if not values:
        raise InputError(f"--{flag}={text} has no values. Write --{flag}=NAME=VALUE,VALUE,...")
    if name not in options:
        raise InputError(
            f"--{flag}: fedsim train has no flag --{name}.{did_you_mean(name, options)}"
        )
    if name in _SHARED:
        raise InputError(f"--{flag}: all runs share one --{name}. Give it as a plain flag.")
    scale, *bounds = values.split(":")
    is_span = options[name].kind in (int, float) and scale.strip().lower() in ("log", "linear")
    return options[name], values, bounds if is_span else []


def _value(declared: Option, text: str) -> Any:
    try:
        value = _PARSERS[declared.kind].parse(text.strip())
    except (ValueError, flags.Error):
        if declared.kind in (int, float):
            kind = "a whole number" if declared.kind is int else "a number"
            raise InputError(
                f'--{declared.name} takes {kind}, not "{text}". Put commas between values, and '
                "use a point for decimals; or give a log: or linear: range (see --help)."
            ) from None
        value = text
    return declared.clean(value)


def _listed(declared: Option, text: str) -> list[Any]:
    try:
        [items] = csv.reader([text.rstrip(", ")], skipinitialspace=True, strict=True)
    except csv.Error as error:
        raise InputError(f"The values of --{declared.name} cannot be read: {error}.") from error
    if not 0 < len(items) <= MAX_VALUES:
        raise InputError(f"--{declared.name} must have from 1 to {MAX_VALUES:,} values.")
    return [None if i.strip().lower() == DEFAULT else _value(declared, i) for i in items]


def _span(declared: Option, text: str) -> Span:
    scale, low, high = text.split(":")[:3]
    span = Span(_value(declared, low), _value(declared, high), scale.strip().lower() == "log")
    if span.low >= span.high or (span.log and span.low <= 0):
        raise InputError(
            f"The range {text} of --{declared.name} must go from low to high, and above 0 for log."
        )
    return span


def _spaced(declared: Option, text: str) -> list[Any]:
    parts = text.split(":")
    count = parts[-1].strip()
    if not (len(parts) == 4 and count.isdecimal() and 2 <= float(count) <= MAX_VALUES):
        raise InputError(
            f"--axis={declared.name}={text}: write log:LOW:HIGH:COUNT or linear:LOW:HIGH:COUNT, "
            f"with a count from 2 to {MAX_VALUES:,}."
        )
    span = _span(declared, text)
    space, digits = (np.geomspace, 3) if span.log else (np.linspace, 12)  # Names stay readable.
    inner = space(span.low, span.high, int(count))[1:-1].tolist()
    rounded = [round(x) if declared.kind is int else float(f"{x:.{digits}g}") for x in inner]
    values = [span.low, *rounded, span.high]
    if values != sorted(set(values)):
        raise InputError(
            f"--axis={declared.name}={text}: some values are equal once rounded. Lower the count, "
            "or list them."
        )
    return values
