"""What `fedsim grid --tune` refuses before it starts any run."""

from collections.abc import Mapping
from typing import Any

from fedsim.base.errors import InputError, did_you_mean
from fedsim.sweeps import columns
from fedsim.sweeps.cells import ResolvedCell
from fedsim.sweeps.config import GridConfig, decides_scoring
from fedsim.training.config import validation_split


def refuse_unsuitable_axes(grid: GridConfig, axes: Mapping[str, list[Any]]) -> None:
    """Refuses a --tune that does not suit the grid's axes."""
    paired = {name.strip() for text in grid.together for name in text.split(",")}
    for name in grid.tune:
        if name not in axes:
            raise InputError(
                f'--tune: there is no axis "{name}". Give its first values, as in '
                f"--axis={name}=A,B,C.{did_you_mean(name, axes)}"
            )
        if decides_scoring(name):
            raise InputError(
                f"--tune: runs are comparable only with one --{name}, so it cannot be tuned. "
                "Leave it out of --tune."
            )
        if len(axes[name]) < 2:
            raise InputError(f"--tune: the axis {name} has one value. Give it two or more.")
    for name in ("seed", *grid.tune):
        if name in paired:
            raise InputError(
                f"--tune varies {name} by itself, so it cannot be in --together. Take it out."
            )


def refuse_unscored(grid: GridConfig, resolved: ResolvedCell) -> None:
    """Refuses a cell that would have nothing to be chosen by."""
    _, config, corpus = resolved
    has_target = config.target_accuracy is not None or config.target_value is not None
    if grid.metric and has_target:
        raise InputError(
            "--metric does not go with a target: runs that stop at one are tuned by how soon "
            "they reach it. Remove one of the two."
        )
    if grid.metric:
        columns.refuse_impossible(grid.metric, config, corpus)
    elif not has_target and not validation_split(corpus):
        raise InputError(
            "--tune chooses on validation data, and there is none. Add --validation_fraction=0.1."
        )
