"""Runs the command that a command line names."""

import importlib
from collections.abc import Mapping, Sequence

from fedsim.base.errors import InputError, did_you_mean

# Each way to ask for help, and the subject that it means unless it gives one, as in --help=models.
HELP_FLAGS = {"-h": "", "--help": "", "--helpshort": "", "--helpfull": "all"}


def dispatch(prefix: str, commands: Mapping[str, str], arguments: Sequence[str]) -> None:
    """Runs the command that the first argument names, and imports no other.

    Args:
      prefix: The words of the command line so far, such as "fedsim corpus".
      commands: The name of each command that may follow, and its summary.
      arguments: The rest of the command line.
    """
    if len(arguments) > 1 and arguments[0] == "help" and arguments[1] in commands:
        arguments = [*arguments[1:], "--help"]
    if not arguments or arguments[0] in (*HELP_FLAGS, "help"):
        _print_commands(prefix, commands)
        return
    name, *rest = arguments
    if name.startswith("-") and name.lstrip("-") not in commands:
        raise InputError(
            f"A command must come before {name.partition('=')[0]}, as in: {prefix} COMMAND "
            f"--flag=value. Choose from: {', '.join(commands)}."
        )
    if name not in commands:
        raise InputError(
            f'{prefix} has no command "{name}". Choose from: {", ".join(commands)}.'
            + did_you_mean(name, commands)
        )
    _program, *folders = prefix.split()
    module = ".".join(["fedsim.cli", *folders, name.replace("-", "_")])
    importlib.import_module(module).main(rest)


def _print_commands(prefix: str, commands: Mapping[str, str]) -> None:
    print(f"usage: {prefix} COMMAND [--flag=value ...]\n")
    for name, summary in commands.items():
        print(f"  {name:<14}{summary}")
    print(f"\nFor a command's flags: {prefix} COMMAND --help")
    print("For the installed version: fedsim --version")
