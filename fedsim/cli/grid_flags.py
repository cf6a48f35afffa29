"""The flags of `fedsim grid` and `fedsim sweep`, which take all those of `fedsim train` too."""

import copy
import dataclasses
from collections.abc import Sequence

from fedsim.base.options import Config, ConfigT
from fedsim.cli import flags, topics
from fedsim.sweeps.config import Options, divide
from fedsim.training.config import RunConfig


def parse(
    config_class: type[ConfigT], arguments: Sequence[str], usage: str, repeated: Sequence[str]
) -> Options[ConfigT]:
    """Parses the flags of `config_class` and of a run. Those in `repeated` may come many times."""
    all_options = _with_run_options(config_class)
    given = flags.read(
        all_options, arguments, usage, spec=RunConfig, repeated=repeated, help_text=topics.help_text
    )
    return divide(config_class, given)


def _with_run_options(config_class: type[Config]) -> type:
    """Returns a dataclass that declares the command's options, and then a run's other options."""
    fields = {field.name: field for field in dataclasses.fields(config_class)}
    for field in dataclasses.fields(RunConfig):
        fields.setdefault(field.name, field)
    declarations = [(name, field.type, copy.copy(field)) for name, field in fields.items()]
    return dataclasses.make_dataclass("Flags", declarations, kw_only=True)
