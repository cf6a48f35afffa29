"""A grid: every combination of some axes' values, each run once."""

import collections
import hashlib
import itertools
import math
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from fedsim.base.errors import InputError, did_you_mean
from fedsim.jobs.template import Template, to_yaml
from fedsim.sweeps import cells, columns, objects, on_kubernetes, pools
from fedsim.sweeps.cells import Cell
from fedsim.sweeps.config import GridConfig, Options
from fedsim.sweeps.earlier_runs import EarlierRuns
from fedsim.sweeps.progress import Progress
from fedsim.training.config import hyperparameters
from fedsim.training.layout import Layout
from fedsim.training.outputs import hparams_file, hparams_tab
from fedsim.training.outputs.status import Status

MAX_CELLS = 10_000
_MAX_NAME_BYTES = 180
_NAME_DIGEST_LENGTH = 8


class _CheckedGrid(NamedTuple):
    """A grid whose cells have been checked against their data and against the folder's runs."""

    cells: list[Cell]  # Each is under the name of its run, if that exists already.
    finished: dict[str, Status]  # By the cell's label.
    hparams: list[dict[str, Any]]  # Of each cell, for TensorBoard.
    metrics: list[str]  # The columns that TensorBoard shows.


def run(
    options: Options[GridConfig], axes: Mapping[str, list[Any]], quiet: bool = False
) -> list[Layout]:
    """Trains each cell that is not finished, and prints how it ended. Returns where they all are.

    Raises:
      InputError: A cell cannot be trained as it is given. Nothing has been written.
      CrashedError: Some cells crashed.
    """
    config = options.config
    planned = plan(config, axes, options.fixed)
    root = planned[0].layout.root
    template = None
    if config.launcher == "kubernetes":
        if options.ray_address:
            raise InputError("Choose one of --runtime=ray and --launcher=kubernetes.")
        template = Template(config.job_template, root)
        objects.refuse(planned, "--launcher=kubernetes")
    if options.ray_address:
        objects.refuse(planned, "--runtime=ray")
    data_store = objects.DataStore()
    planned = [data_store.stored(cell) for cell in planned]
    if config.dry_run:
        objects.refuse(planned, "--dry_run")
    objects.check_arguments(planned)
    grid = _check(planned, config, template)
    layouts = [cell.layout for cell in grid.cells]
    if config.dry_run:
        _print_dry_run(grid.cells, template)
        return layouts

    if config.overwrite:
        cells.remove_output(layouts)
    hparams_tab.declare(root / "logdir", grid.hparams, grid.metrics)
    progress = Progress(quiet)
    progress.say(f"{len(grid.cells)} cells, of which {len(grid.finished)} are finished.")
    endings = list(grid.finished.values())
    waiting = [cell for cell in grid.cells if cell.label not in grid.finished]
    if waiting:
        if template:
            pool_context = pools.open_kubernetes_pool(config, template, waiting)
        else:
            pool_context = pools.open_pool(options, len(waiting), objects.held(planned), progress)
        jobs = (pools.Job(cell) for cell in waiting)
        with pool_context as pool:
            for job, ending in pool.run(lambda: next(jobs, None)):
                endings.append(ending)
                columns.declare_recorded(job.cell.layout)
                progress.say_ending(f"[{len(endings)}/{len(grid.cells)}]", job.cell.label, ending)
    progress.conclude(endings, root, "The same command tries them again.")
    return layouts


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
    fixed = {"experiment_name": config.experiment_name, **fixed}
    all_cells = []
    for combination in itertools.product(*dimensions):
        varied = dict(collections.ChainMap(*combination))
        all_cells.append(Cell.of(fixed, varied))
    cells.refuse_unused(all_cells, fixed, axes)
    distinct = {cell.label: cell for cell in all_cells}  # An axis without effect makes repeats.
    return [cell.named(_name(config.experiment_name, label)) for label, cell in distinct.items()]


def _check(planned: Sequence[Cell], grid: GridConfig, template: Template | None) -> _CheckedGrid:
    earlier_runs = EarlierRuns(grid.experiment_name, planned)
    # Cells are resolved in the order of their data, and this keeps the order of the plan.
    by_label = {cell.label: cell for cell in planned}
    finished = {}
    hparams = []
    metrics: dict[str, None] = {}  # An ordered set.
    for cell, config, corpus in cells.resolve_all(planned):
        if template:
            template.warn_of_unseen(config)
        with cell.labelling_errors():
            by_label[cell.label], ending = earlier_runs.find(cell, config, corpus, grid.overwrite)
        if ending:
            finished[cell.label] = ending
        hparams.append(hparams_file.shown(hyperparameters(config, corpus)))
        metrics |= dict.fromkeys(columns.expected(config, corpus))
    return _CheckedGrid(list(by_label.values()), finished, hparams, list(metrics))


def _print_dry_run(planned: Sequence[Cell], template: Template | None) -> None:
    if template:
        print(to_yaml(on_kubernetes.manifest(template, cell.options) for cell in planned), end="")
        return
    for cell in planned:
        print(shlex.join(["fedsim", "train", *cell.flags, "--resume"]))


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


def _name(prefix: str, label: str) -> str:
    """Names a cell by its own values alone, so that a grid can be reordered or extended."""
    full_name = f"{prefix}-{label}"
    safe_name = f"{prefix}-" + re.sub(r"[^\w.,=+-]", "_", label)
    safe_name = safe_name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    if safe_name == full_name:
        return full_name
    # Replacing or cutting characters could give two cells one name.
    digest = hashlib.sha256(full_name.encode()).hexdigest()
    return f"{safe_name}-{digest[:_NAME_DIGEST_LENGTH]}"
