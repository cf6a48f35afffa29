"""`fedsim.grid` and `fedsim.sweep`: the commands of those names, as functions."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from fedsim.base import interpreter
from fedsim.base.errors import InputError
from fedsim.base.options import ConfigT, by_declared_names, changed, options_of
from fedsim.reporting.loading import results_of
from fedsim.sweeps import grid as grids
from fedsim.sweeps import progress, python_values
from fedsim.sweeps.config import GridConfig, Options, SweepConfig, divide
from fedsim.training.config import RunConfig


def grid(
    config: RunConfig, axes: Mapping[str, Iterable[object]], *, quiet: bool = False, **options: Any
) -> pd.DataFrame:
    """Does what `fedsim grid` does, and returns what `load_results` would for its runs alone.

    Args:
      config: What the runs share. Its `experiment_name` begins their names.
      axes: The values of each option that varies, as in `{"seed": [0, 1], "model_arg.units":
        [8, 32]}`. A text in place of a list is read as --axis reads it, as in "log:0.01:1:3".
      quiet: Whether to print nothing but warnings.
      **options: The command's other flags, such as `jobs`, `together` and `tune`. An option of a
        run takes the place of the config's.

    Raises:
      InputError: A cell cannot be trained as it is given.
      CrashedError: Some cells crashed. The others have run to their end.
    """
    if "together" in options:
        options["together"] = python_values.groups_of(options["together"])
    divided = _divide("fedsim.grid", GridConfig, config, options)
    with interpreter.random_state_restored(), progress.each_warning_once():
        layouts = grids.run(divided, python_values.axes_of(axes), quiet)
    return pd.DataFrame() if divided.config.dry_run else results_of(layouts)


def sweep(
    config: RunConfig,
    ranges: Mapping[str, Iterable[object]],
    *,
    quiet: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Does what `fedsim sweep` does, and returns what `load_results` would for its trials alone.

    A further column, `is_best`, marks the rows of the best trial.

    Args:
      config: What the trials share. Its `experiment_name` names the study.
      ranges: Where to search each option: a list of choices, or a text that is read as --range
        reads it, as in `{"client_learning_rate": "log:0.01:1", "client_batch_size": [10, 20]}`.
      quiet: Whether to print nothing but warnings.
      **options: The command's other flags, such as `trials`, `metric` and `overwrite`. An option of
        a run takes the place of the config's.

    Raises:
      InputError: The ranges cannot be searched as given, or the study began with others.
      CrashedError: Some trials crashed.
      DivergedError: No trial trained to the end.
    """
    divided = _divide("fedsim.sweep", SweepConfig, config, options)
    with interpreter.random_state_restored(), progress.each_warning_once():
        from fedsim.sweeps import sweep as sweeps  # Optuna is slow to import.

        trials = sweeps.run(divided, python_values.ranges_of(ranges), quiet)
    results = results_of(trials.layouts)
    best_name = trials.best.name if trials.best else ""
    results.insert(2, "is_best", results["experiment_name"] == best_name)
    return results


def _divide(
    function: str, config_class: type[ConfigT], config: RunConfig, options: Mapping[str, Any]
) -> Options[ConfigT]:
    """Takes the config's options that are not at their defaults as the flags that were given."""
    if not isinstance(config, RunConfig):
        raise InputError(f"{function} takes a fedsim.RunConfig, not a {type(config).__name__}.")
    declared = options_of(RunConfig) | options_of(config_class)
    declared = {name: each for name, each in declared.items() if name not in ("axis", "range")}
    given = changed(config)
    given.pop("resume", None)
    for name, value in by_declared_names(function, declared, options).items():
        if value is None:
            given.pop(name, None)
        else:
            given[name] = declared[name].clean(value)
    return divide(config_class, given)
