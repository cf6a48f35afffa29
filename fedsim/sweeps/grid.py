"""A grid: every combination of some axes' values, each run once."""

import collections
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from fedsim.base.errors import InputError, did_you_mean
from fedsim.sweeps import cells
from fedsim.sweeps.cells import Cell
from fedsim.sweeps.config import GridConfig, Options
from fedsim.sweeps.grid_runner import GridRunner
from fedsim.sweeps.progress import Progress
from fedsim.training.layout import Layout

MAX_CELLS = 10_000


def run(
    options: Options[GridConfig], axes: Mapping[str, list[Any]], quiet: bool = False
) -> list[Layout]:
    """Trains each cell that is not finished, and prints how it ended. Returns where they all are.

    With --tune, the cells are those that tuning comes to need.

    Raises:
      InputError: A cell cannot be trained as it is given. Nothing has been written.
      CrashedError: Some cells crashed.
    """
    config = options.config
    planned = plan(config, axes, options.fixed)
    progress = Progress(quiet)
    with GridRunner(options, progress) as runner:
        if config.tune:
            from fedsim.sweeps.tuning import Tuner  # It imports pandas and SciPy, which are slow.

            Tuner(options, axes, runner, progress).run(planned)
        else:
            _run_all(config, planned, runner)
    if not config.dry_run:
        endings = list(runner.endings.values())
        progress.conclude(endings, runner.root, "The same command tries them again.")
    return runner.layouts


def _run_all(config: GridConfig, planned: Sequence[Cell], runner: GridRunner) -> None:
    runner.check(planned)
    if config.dry_run:
        runner.print_commands(planned)
        return
    grid = Layout(runner.root, config.experiment_name)
    if grid.tuning.exists():
        from fedsim.sweeps import tuning_record

        tuning_record.drop_if_outdated(grid, runner.unfinished)
    runner.train(planned)


def plan(config: GridConfig, axes: Mapping[str, list[Any]], fixed: Mapping[str, Any]) -> list[Cell]:
    """Returns the grid's distinct cells, each with its name. It reads no data."""
    if not axes:
        raise InputError("A grid needs an --axis, such as --axis=seed=0,1,2.")
    dimensions = [_points(axes, names) for names in _group_axes(axes, config.together)]
    num_cells = math.prod(len(points) for points in dimensions)
    if num_cells > MAX_CELLS:
        raise InputError(
            f"The grid has {num_cells:,} cells, and the most is {MAX_CELLS:,}. Use fewer values, "
            "or fedsim sweep."
        )
    Layout.of(fixed["root_output_dir"], config.experiment_name)  # Refuses a bad folder or name.
    all_cells = []
    for combination in itertools.product(*dimensions):
        varied = dict(collections.ChainMap(*combination))
        all_cells.append(cells.of_grid(config.experiment_name, fixed, varied))
    cells.refuse_unused(all_cells, fixed, axes)
    return cells.distinct(all_cells)


def _group_axes(axes: Collection[str], together: Sequence[str]) -> list[tuple[str, ...]]:
    """Groups the axes that move together. Every other axis is a group by itself."""
    group_of: dict[str, tuple[str, ...]] = {name: (name,) for name in axes}
    for text in together:
        names = [name.strip() for name in text.split(",") if name.strip()]
        for name in names:
            if name not in axes:
                raise InputError(
                    f'--together: there is no axis "{name}".{did_you_mean(name, axes)}'
                )
        merged = tuple(dict.fromkeys(member for name in names for member in group_of[name]))
        for name in merged:
            group_of[name] = merged
    return list(dict.fromkeys(group_of.values()))


def _points(axes: Mapping[str, list[Any]], names: Sequence[str]) -> list[dict[str, Any]]:
    """Returns the values that a group of axes takes at each of its steps."""
    if len({len(axes[name]) for name in names}) > 1:
        lengths = ", ".join(f"{name} has {len(axes[name])}" for name in names)
        raise InputError(f"--together needs axes with as many values each, but {lengths}.")
    points = list(zip(*(axes[name] for name in names), strict=True))
    if len(set(points)) < len(points):
        raise InputError(
            f"The axis {', '.join(names)} repeats a value. Remove it, or pair the axis with "
            "another by --together. Decimals take a point, not a comma."
        )
    return [dict(zip(names, point, strict=True)) for point in points]
