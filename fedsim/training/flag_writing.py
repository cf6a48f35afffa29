"""Writes a run's options as the flags that would give them."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

from absl import flags

from fedsim.base.options import options_of
from fedsim.training.config import RunConfig

DEFAULT = "default"  # As a value of an axis, this word leaves the flag out.

# These only say where a run executes and what it keeps. The others can change its results.
_NOT_NEEDED_TO_REPEAT = (
    "experiment_name",
    "root_output_dir",
    "resume",
    "overwrite",
    "rounds_per_checkpoint",
    "runtime",
    "ray_address",
    "workers",
)


def is_needed_to_repeat(name: str) -> bool:
    """Says whether a command that repeats a run elsewhere has to give this option."""
    return name not in _NOT_NEEDED_TO_REPEAT


def arguments(options: Mapping[str, Any]) -> list[str]:
    """Returns the options as arguments of a command."""
    return [f"--{name}={text}" for name, text in as_flags(options)]


def as_flags(options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Returns the name and the text of each flag. That of keyword arguments comes once for each."""
    found = []
    for name, value in options.items():
        items = value if options_of(RunConfig)[name].is_keywords else [value]
        found += [(name, flag_text(item)) for item in items]
    return found


def axis(name: str, values: Iterable[object]) -> str:
    """Returns the --axis of a grid that has these values."""
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(map(flag_text, values))
    return f"--axis={name}={text.getvalue()}"


def flag_text(value: object) -> str:
    """Returns the text that a flag reads as `value`."""
    if value is None:
        return DEFAULT
    if isinstance(value, list | tuple):
        return flags.CsvListSerializer(",").serialize(list(value)) if value else ""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)
