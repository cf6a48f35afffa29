"""The layout of what the commands print: their help, and lists of named facts."""

import dataclasses
import shutil
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import TextIO

from fedsim.base.options import Config, Option, options_of

SPEC_HELP = "A JSON file of these options, which flags override. See docs/reference/specs.md."
_FLAGFILE_HELP = "A file of further flags, one a line. Later flags override earlier ones."
_MAX_WIDTH = 100
_INDENT = " " * 6

# The type of `help_text`, and of a function that may take its place.
HelpText = Callable[[type[Config], str, bool, str], str]


def help_text(config_class: type[Config], usage: str, has_spec: bool, subject: str = "") -> str:
    """Returns the help on the flag that `subject` names, or else the usage and then each flag."""
    options = [*options_of(config_class).values(), Option(_FLAGFILE_HELP, name="flagfile")]
    if has_spec:
        options.append(Option(SPEC_HELP, name="spec"))
    named = [each for each in options if each.name == subject.removeprefix("--")]
    if named:
        return flags_text(named)
    return f"{usage.strip()}\n\n{flags_text(options)}"


def flags_text(options: Iterable[Option]) -> str:
    """Returns each flag, with all that is declared of it below."""
    return "\n".join(f"  --{each.name}\n{wrapped(_describe(each), _INDENT)}" for each in options)


def wrapped(text: str, indent: str = "") -> str:
    """Breaks text into lines that fit the terminal."""
    width = min(shutil.get_terminal_size().columns, _MAX_WIDTH)
    return textwrap.fill(text, width, initial_indent=indent, subsequent_indent=indent)


def _describe(declared: Option) -> str:
    sentences = [declared.help]
    if declared.choices:
        sentences.append(f"One of: {declared.listed_choices}.")
    if declared.only:
        sentences.append(f"Only with {declared.only.text}.")
    if declared.alias:
        sentences.append(f"Also --{declared.alias}.")
    if declared.default is dataclasses.MISSING:
        sentences.append("Required.")
    elif declared.default not in (None, ()):
        sentences.append(f"Default: {str(declared.default).lower()}.")
    return " ".join(sentences)


def print_facts(facts: Mapping[str, str], file: TextIO) -> None:
    """Prints a line for each fact, with the values in a column."""
    for name, value in facts.items():
        print(f"{name:<18} {value}", file=file)
