"""A grid: every combination of some axes' values, each run once."""

import collections
import hashlib
import itertools
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from fedsim.base.errors import InputError, did_you_mean
from fedsim.jobs.template import Template, to_yaml
from fedsim.sweeps import cells, on_kubernetes, pools, values
from fedsim.sweeps.cells import Cell
from fedsim.sweeps.config import GridConfig
from fedsim.sweeps.earlier_runs import EarlierRuns
from fedsim.training.config import hyperparameters
from fedsim.training.layout import Layout
from fedsim.training.outputs import board_columns, recorder

MAX_CELLS = 10_000
_LONGEST_NAME = 180


def run(config: GridConfig, fixed: Mapping[str, Any], ray_address: str | None) -> None:
    """`fixed` holds the options of `fedsim train` that the cells share."""
    planned, finished, hparams = plan(config, fixed), {}, []
    metrics: dict[str, None] = {}
    root, template = planned[0].layout.root, None
    if config.launcher == "kubernetes":
        if ray_address:
            raise InputError("Choose one of --runtime=ray and --launcher=kubernetes.")
        template = Template(config.job_template, root)
    earlier = EarlierRuns(config.experiment_name, planned)
    by_label = {cell.label: cell for cell in planned}
    for cell, resolved, corpus in cells.resolved(planned):
        if template:
            template.warn_of_unseen(resolved)
        with cell.blamed():
            by_label[cell.label], ending = earlier.find(cell, resolved, corpus)
        if ending:
            finished[cell.label] = ending
        hparams.append(recorder.shown(hyperparameters(resolved, corpus)))
        metrics |= dict.fromkeys(cells.metrics_of(resolved, corpus))
    planned = list(by_label.values())
    if config.dry_run and template:
        print(to_yaml(on_kubernetes.manifest(template, cell.options) for cell in planned), end="")
        return
    if config.dry_run:
        for cell in planned:
            print(shlex.join(["fedsim", "train", *cell.flags, "--resume"]))
        return
    endings = list(finished.values())
    board_columns.declare(root / "logdir", hparams, list(metrics))
    waiting = collections.deque(cell for cell in planned if cell.label not in finished)
    print(f"{len(planned)} cells, of which {len(finished)} are finished.", flush=True)
    if waiting:
        with (
            pools.of_jobs(config, template, waiting)
            if template
            else pools.opened(config, fixed, len(waiting), ray_address)
        ) as pool:
            for job, ending in pool.run(lambda: pools.Job(waiting.popleft()) if waiting else None):
                endings.append(ending)
                pools.show(f"[{len(endings)}/{len(planned)}]", job.cell.label, ending)
    pools.conclude(endings, root, "The same command tries them again.")


def plan(config: GridConfig, fixed: Mapping[str, Any]) -> list[Cell]:
    axes = values.axes(config.axis)
    groups = _groups(axes, config.together)
    if (count := math.prod(map(len, groups))) > MAX_CELLS:
        raise InputError(
            f"The grid has {count:,} cells, and the most is {MAX_CELLS:,}. Use fewer values, "
            "or fedsim sweep."
        )
    Layout.of(fixed["root_output_dir"], config.experiment_name)
    fixed = {"experiment_name": config.experiment_name, **fixed}
    points = (dict(collections.ChainMap(*point)) for point in itertools.product(*groups))
    every = [Cell.of(fixed, point) for point in points]
    cells.refuse_unused(every, fixed, axes)
    distinct = {cell.label: cell for cell in every}  # An axis that has no effect makes repeats.
    return [cell.named(_name(config.experiment_name, label)) for label, cell in distinct.items()]


def _groups(axes: dict[str, list[Any]], together: Sequence[str]) -> list[list[dict[str, Any]]]:
    """The points of each axis, or set of axes that move together."""
    partners: dict[str, tuple[str, ...]] = {name: (name,) for name in axes}
    for text in together:
        names = tuple(name.strip() for name in text.split(",") if name.strip())
        for name in names:
            if name not in axes:
                raise InputError(
                    f'--together: there is no axis "{name}".{did_you_mean(name, axes)}'
                )
        joined = tuple(dict.fromkeys(other for name in names for other in partners[name]))
        partners |= dict.fromkeys(joined, joined)
    groups = []
    for names in dict.fromkeys(partners.values()):
        if len({len(axes[name]) for name in names}) > 1:
            lengths = ", ".join(f"{name} has {len(axes[name])}" for name in names)
            raise InputError(f"--together needs axes with as many values each, but {lengths}.")
        points = list(zip(*(axes[name] for name in names), strict=True))
        if len(set(points)) < len(points):
            raise InputError(
                f"The axis {', '.join(names)} repeats a value. Remove it, or pair the axis with "
                "another by --together. Decimals take a point, not a comma."
            )
        groups.append([dict(zip(names, point, strict=True)) for point in points])
    return groups


def _name(prefix: str, label: str) -> str:
    """Depends on the cell's own values alone, so a grid can be reordered or extended."""
    name = f"{prefix}-" + re.sub(r"[^\w.,=+-]", "_", label)
    plain = name.encode()[:_LONGEST_NAME].decode(errors="ignore")
    if plain == f"{prefix}-{label}":
        return plain
    return f"{plain}-{hashlib.sha256(f'{prefix}-{label}'.encode()).hexdigest()[:8]}"
