"""absl flags and help, generated from a config's options."""

import dataclasses
import shutil
import textwrap
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from fedsim.base import files, flagfiles
from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.options import Config, ConfigT, Option, options_of, require_all, with_spec

_SPEC = "A JSON file of these options, which flags override. See docs/reference/specs.md."

DEFINE: dict[type, Callable[..., object]] = {
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_boolean,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_list,
}


def parse(
    config_class: type[ConfigT],
    arguments: Sequence[str],
    usage: str,
    positional: str | None = None,
    spec: type[Config] | None = None,
) -> ConfigT:
    """Returns the config that the flags describe; on `--help`, prints the help and exits.

    `positional` names an option that may also be given bare, as in `corpus show ID`.
    `spec` is the config that `--spec` gives, if the command has that flag.
    """
    given = read(config_class, arguments, usage, positional, spec=spec)
    config = config_class(**given)
    config.refuse_ignored(given)  # Also those given at their default value.
    return config


def read(
    config_class: type[Config],
    arguments: Sequence[str],
    usage: str,
    positional: str | None = None,
    repeated: Collection[str] = (),
    spec: type[Config] | None = None,
) -> dict[str, Any]:
    """Returns the flags that were given. A `repeated` one gives a list of each time's text."""
    options = options_of(config_class)
    if {"-h", "--help", "--helpfull", "--helpshort"}.intersection(arguments):
        print(help_text(config_class, usage, has_spec=spec is not None))
        raise SystemExit(0)
    values = flags.FlagValues()
    for name, declared in options.items():
        define = flags.DEFINE_multi_string if name in repeated else DEFINE[declared.kind]
        define(name, None, declared.help, flag_values=values)
        if declared.alias:
            flags.DEFINE_alias(declared.alias, name, flag_values=values)
    if spec:
        flags.DEFINE_string("spec", None, _SPEC, flag_values=values)
    try:
        bare = values(["fedsim", *flagfiles.expand(arguments)])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = did_you_mean(f"--{error.flagname}", [f"--{name}" for name in options])
        raise InputError(f"There is no flag --{error.flagname}.{hint} See --help.") from error
    except flags.Error as error:
        raise InputError(f"{error}. See --help.") from error
    given = {name: values[name].value for name in options if values[name].value is not None}
    if bare and positional and positional not in given:
        takes_all = options[positional].kind is tuple
        given[positional], bare = (bare, []) if takes_all else (bare[0], bare[1:])
    if bare:
        raise InputError(f'"{bare[0]}" is not a flag. Write flags as --name=value.')
    if spec and values["spec"].value is not None:
        text = files.read_text("spec", Path(values["spec"].value).expanduser())
        given = {n: value for n, value in with_spec(spec, text, given).items() if n in options}
    require_all(config_class, given)
    return given


def describe(declared: Option) -> str:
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


def help_text(config_class: type[Config], usage: str, has_spec: bool) -> str:
    width = min(shutil.get_terminal_size().columns, 100)
    entries = {name: describe(declared) for name, declared in options_of(config_class).items()}
    entries["flagfile"] = "A file of further flags, one a line. Later flags override earlier ones."
    if has_spec:
        entries["spec"] = _SPEC
    lines = [usage.strip(), ""]
    for name, text in entries.items():
        lines.append(f"  --{name}")
        lines += textwrap.wrap(text, width, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)
