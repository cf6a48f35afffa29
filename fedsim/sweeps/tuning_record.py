"""Keeps a tuned grid's record true. `reporting/searches.py` has the file's format."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from fedsim.base import files
from fedsim.base.errors import InputError
from fedsim.reporting import searches
from fedsim.sweeps.config import GridConfig, Options
from fedsim.training import flag_writing
from fedsim.training.layout import Layout

_log = logging.getLogger(__name__)


def repeating_flags(options: Options[GridConfig], axes: Mapping[str, list[Any]]) -> list[str]:
    """Returns the flags that repeat a tuned grid, in any folder and on any machine."""
    config = options.config
    fixed = options.fixed
    shared = {name: fixed[name] for name in fixed if flag_writing.is_needed_to_repeat(name)}
    own = {"tune_budget": config.tune_budget, "metric": config.metric, "goal": config.goal}
    return [
        f"--experiment_name={config.experiment_name}",
        *flag_writing.arguments(shared),
        *(flag_writing.axis(name, values) for name, values in axes.items()),
        *(f"--together={names}" for names in config.together),
        f"--tune={','.join(config.tune)}",
        *(f"--{name}={value}" for name, value in own.items() if value is not None),
    ]


def drop_if_outdated(grid: Layout, to_train: Sequence[Layout]) -> None:
    """Removes the record of an earlier --tune, if a plain grid is about to change its runs."""
    if set(recorded_runs(grid)) & {layout.name for layout in to_train}:
        _log.warning("Removing %s, since this grid changes the runs that it is about.", grid.tuning)
        with files.writing(grid.tuning):
            grid.tuning.unlink()


def recorded_runs(grid: Layout) -> list[str]:
    """Returns the names of the runs of the last --tune, or none if its record cannot be read."""
    try:
        return searches.read_tuning(grid.tuning).runs
    except InputError:
        return []
