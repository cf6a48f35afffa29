"""Builds the part that an option names, such as an aggregator, with its keyword arguments."""

import inspect
from typing import TypeVar

from fedsim.algorithms.setup import Setup
from fedsim.base import keywords, parts
from fedsim.base.errors import InputError

Part = TypeVar("Part")


def call(flag: str, table: parts.Table, setup: Setup) -> object:
    """Calls what `--FLAG` names with the setup, and with the arguments of `--FLAG_arg`."""
    name = getattr(setup.config, flag)
    texts = getattr(setup.config, f"{flag}_arg")
    with parts.blamed(flag, name):
        builder = parts.load(flag, name, table)
        for_setup = list(inspect.signature(builder).parameters)[:1]
        return builder(setup, **keywords.bind(f"{flag}_arg", builder, texts, for_setup))


def build(flag: str, table: parts.Table, base: type[Part], setup: Setup) -> Part:
    """Returns what `call` does, and refuses anything but an instance of `base`."""
    part = call(flag, table, setup)
    if not isinstance(part, base):
        name = getattr(setup.config, flag)
        raise InputError(
            f"--{flag}={name} returned a {type(part).__name__}. Make it a subclass of "
            f"fedsim.{base.__name__}."
        )
    return part
