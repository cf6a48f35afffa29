"""Parses a command line into a config, with absl flags that are made from the config's options.

Every parse has `FlagValues` of its own, so absl's global `FLAGS` is never touched.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from fedsim.base import files, flagfiles
from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.options import Config, ConfigT, Option, options_of, require_all, with_spec
from fedsim.cli import printing
from fedsim.cli.dispatch import HELP_FLAGS

# The function that defines a flag, for each type of option.
DEFINE: dict[type, Callable[..., object]] = {
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_boolean,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_list,
}

# What people mean by some names that no flag resembles.
_MEANT = {
    "lr": "client_learning_rate",
    "epochs": "client_epochs_per_round",
    "dataset": "data",
    "experiment_name": "model",
    "exp_name": "model",
}


def parse(
    config_class: type[ConfigT],
    arguments: Sequence[str],
    usage: str,
    positional: str | None = None,
    spec: type[Config] | None = None,
    repeated: Collection[str] = (),
    help_text: printing.HelpText = printing.help_text,
) -> ConfigT:
    """Returns the config that the flags describe. On `--help`, it prints the help and exits.

    Args:
      config_class: The config whose options are the command's flags.
      arguments: The command line, after the command's name.
      usage: The text that begins the help.
      positional: An option that may also be given bare, as in `corpus show ID`.
      spec: The config that a `--spec` file describes, if the command has that flag.
      repeated: The flags that may be given many times. The value of one is the list of its texts.
      help_text: What lays out the help. The commands that train give that of `topics.py`.
    """
    given = read(config_class, arguments, usage, positional, spec, repeated, help_text)
    config = config_class(**given)
    # The config cannot tell by itself that a flag was given at its default value.
    config.refuse_ignored(given)
    return config


def read(
    config_class: type[Config],
    arguments: Sequence[str],
    usage: str,
    positional: str | None = None,
    spec: type[Config] | None = None,
    repeated: Collection[str] = (),
    help_text: printing.HelpText = printing.help_text,
) -> dict[str, Any]:
    """Returns the value of each flag that was given, without making a config of them.

    The arguments are as for `parse`.
    """
    has_spec = spec is not None
    options = options_of(config_class)
    for flag, _, subject in (argument.partition("=") for argument in arguments):
        if flag in HELP_FLAGS:
            print(help_text(config_class, usage, has_spec, subject or HELP_FLAGS[flag]))
            raise SystemExit(0)

    flag_values = _define_flags(config_class, repeated, has_spec)
    bare = _parse_into(flag_values, arguments, options)
    given = given_values(flag_values, options)

    if bare and positional and positional not in given:
        if options[positional].kind is tuple:
            given[positional] = bare
            bare = []
        else:
            given[positional] = bare.pop(0)
    if bare:
        raise InputError(f'"{bare[0]}" is not a flag. Write flags as --name=value.')

    if spec and flag_values["spec"].value is not None:
        text = files.read_text("spec", Path(flag_values["spec"].value).expanduser())
        merged = with_spec(spec, text, given)
        given = {name: value for name, value in merged.items() if name in options}
    require_all(config_class, given)
    return given


def given_values(flag_values: flags.FlagValues, names: Iterable[str]) -> dict[str, Any]:
    """Returns the value of each named flag that was given. The flags must default to None."""
    values = {name: flag_values[name].value for name in names}
    return {name: value for name, value in values.items() if value is not None}


def _define_flags(
    config_class: type[Config], repeated: Collection[str], has_spec: bool
) -> flags.FlagValues:
    flag_values = flags.FlagValues()
    for name, declared in options_of(config_class).items():
        is_repeated = name in repeated or declared.is_keywords
        define = flags.DEFINE_multi_string if is_repeated else DEFINE[declared.kind]
        define(name, None, declared.help, flag_values=flag_values)
        if declared.alias:
            flags.DEFINE_alias(declared.alias, name, flag_values=flag_values)
    if has_spec:
        flags.DEFINE_string("spec", None, printing.SPEC_HELP, flag_values=flag_values)
    return flag_values


def _parse_into(
    flag_values: flags.FlagValues, arguments: Sequence[str], options: Mapping[str, Option]
) -> list[str]:
    """Sets the flags' values, and returns the arguments that are not flags."""
    try:
        _program, *bare = flag_values(["fedsim", *flagfiles.expand(arguments)])
    except flags.UnrecognizedFlagError as error:
        hint = _suggestion(error.flagname, options)
        raise InputError(f"There is no flag --{error.flagname}.{hint} See --help.") from error
    except flags.Error as error:
        # absl words a bad value as Python does. The option's own refusal is plainer.
        bad_value = re.match(r"flag --(\w+)=(.*?): ", str(error))
        if bad_value and bad_value[1] in options:
            options[bad_value[1]].clean(bad_value[2])
        raise InputError(f"{error}. See --help.") from error
    return bare


def _suggestion(name: str, known_names: Collection[str]) -> str:
    """Names the flag that was meant. The dashes are not compared, since all flags have them."""
    if _MEANT.get(name) in known_names:
        name = _MEANT[name]
    return did_you_mean(name, known_names).replace('"', '"--', 1)


def refuse(arguments: Sequence[str], names: Collection[str], reason: str) -> None:
    """Refuses the named flags, which users expect of a command that lacks them, with a reason."""
    for argument in arguments:
        flag, _, _ = argument.partition("=")
        if flag.startswith("-") and flag.lstrip("-") in names:
            raise InputError(f"{flag} {reason}")
