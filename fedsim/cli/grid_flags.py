"""The flags of `fedsim grid` and `fedsim sweep`, which take all those of `fedsim train` too."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple

from fedsim.base.errors import InputError
from fedsim.base.options import Config, ConfigT, options_of
from fedsim.cli import flags
from fedsim.runtime.config import MachineConfig
from fedsim.training.config import RunConfig


class ParsedFlags(NamedTuple, Generic[ConfigT]):
    """The command line of a grid or a sweep, divided by what each flag is for."""

    config: ConfigT  # The command's own options.
    fixed: dict[str, Any]  # The options of `fedsim train` that were given, for every run.
    ray_address: str | None  # The cluster that is given the runs, if any.


def parse(
    config_class: type[ConfigT], arguments: Sequence[str], usage: str, repeated: Sequence[str]
) -> ParsedFlags[ConfigT]:
    """Parses the flags of `config_class` and of a run. Those in `repeated` may come many times."""
    all_options = _with_run_options(config_class)
    fixed = flags.read(all_options, arguments, usage, repeated=repeated, spec=RunConfig)
    own = {name: fixed.pop(name) for name in options_of(config_class) if name in fixed}
    config = config_class(**own)
    if not fixed.pop("resume", True):
        raise InputError("Grids and sweeps always resume. To start anew, change --experiment_name.")
    machine = {name: fixed[name] for name in ("runtime", "ray_address") if name in fixed}
    ray_address = MachineConfig(**machine).ray_address
    if ray_address:  # Ray is given whole runs, and each is local to its node.
        fixed = {name: value for name, value in fixed.items() if name not in machine}
    return ParsedFlags(config, fixed, ray_address)


def _with_run_options(config_class: type[Config]) -> type:
    """Returns a dataclass that declares the command's options, and then a run's other options."""
    fields = {field.name: field for field in dataclasses.fields(config_class)}
    for field in dataclasses.fields(RunConfig):
        fields.setdefault(field.name, field)
    declarations = [(name, field.type, copy.copy(field)) for name, field in fields.items()]
    return dataclasses.make_dataclass("Flags", declarations, kw_only=True)
