"""The layout of what the commands print: their help, and lists of named facts."""

import dataclasses
import shutil
import textwrap
from collections.abc import Mapping
from typing import TextIO

from fedsim.base.options import Config, Option, options_of

SPEC_HELP = "A JSON file of these options, which flags override. See docs/reference/specs.md."
_FLAGFILE_HELP = "A file of further flags, one a line. Later flags override earlier ones."
_MAX_WIDTH = 100
_INDENT = " " * 6


def help_text(config_class: type[Config], usage: str, has_spec: bool) -> str:
    """Returns a command's `--help`: its usage, and then each flag, wrapped to the terminal."""
    descriptions = {name: _describe(option) for name, option in options_of(config_class).items()}
    descriptions["flagfile"] = _FLAGFILE_HELP
    if has_spec:
        descriptions["spec"] = SPEC_HELP
    width = min(shutil.get_terminal_size().columns, _MAX_WIDTH)
    lines = [usage.strip(), ""]
    for name, text in descriptions.items():
        lines.append(f"  --{name}")
        lines += textwrap.wrap(text, width, initial_indent=_INDENT, subsequent_indent=_INDENT)
    return "\n".join(lines)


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
