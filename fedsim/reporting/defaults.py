"""The hyperparameters that a run has without recording them.

A run of an earlier release lacks the options that came later, and trained as their defaults do.
No run records a keyword argument that was left to its function's default.
"""

import contextlib
from collections.abc import Iterable
from typing import Any

from fedsim.base.errors import InputError
from fedsim.base.options import Option, options_of
from fedsim.reporting.run_files import HparamValue
from fedsim.training.config import RunConfig, UncheckedConfig


def completed(hparams: dict[str, HparamValue], names: Iterable[str]) -> dict[str, HparamValue]:
    """Adds those of `names` that are missing, though they have an effect in the run."""
    if "config_digest" not in hparams:  # A user's own loop has hyperparameters of its own.
        return hparams
    config = config_of(hparams)
    missing = {}
    for name in names:
        declared = option_of(name)
        if name not in hparams and declared and declared.defines_run:
            with contextlib.suppress(InputError):
                config.refuse_ignored([declared.name])
                missing[name] = None if declared.kind is tuple else declared.default
    return hparams | missing


def option_of(name: str) -> Option | None:
    """Returns the option that sets a hyperparameter, if any: model_arg for model_arg.units."""
    return options_of(RunConfig).get(name.partition(".")[0])


def config_of(hparams: dict[str, HparamValue]) -> UncheckedConfig:
    """Returns a config with the options that a run has recorded, to be asked about the others."""
    options = options_of(RunConfig)
    recorded: dict[str, Any] = {"experiment_name": "", "root_output_dir": ""}
    recorded |= {
        name: value for name, value in hparams.items() if name in options and value is not None
    }
    return UncheckedConfig(**recorded)
