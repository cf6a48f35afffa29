"""Builds the aggregator, attack or selection that an option names, with its keyword arguments."""

import inspect
from typing import TypeVar

from fedsim.algorithms.setup import Setup
from fedsim.base import keywords, parts
from fedsim.base.errors import InputError

Part = TypeVar("Part")


def build(flag: str, table: parts.Table, base: type[Part], setup: Setup) -> Part:
    """Calls what `--FLAG` names with the setup, and with the arguments of `--FLAG_arg`."""
    name = getattr(setup.config, flag)
    texts = getattr(setup.config, f"{flag}_arg")
    with parts.blamed(flag, name):
        builder = parts.load(flag, name, table)
        for_setup = list(inspect.signature(builder).parameters)[:1]
        part = builder(setup, **keywords.bind(f"{flag}_arg", builder, texts, for_setup))
    if not isinstance(part, base):
        raise InputError(
            f"--{flag}={name} returned a {type(part).__name__}. Make it a subclass of "
            f"fedsim.{base.__name__}."
        )
    return part
