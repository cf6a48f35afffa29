"""Finds the axes of a folder of runs, and groups the runs into settings, with seeds as repeats."""

import collections
import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from fedsim.algorithms.config import ALGORITHMS
from fedsim.base.options import options_of
from fedsim.report.runs import Run
from fedsim.runtime.config import MachineConfig
from fedsim.training.config import RunConfig

T = TypeVar("T")

NAME = "experiment_name"
# No axes as a rule, but they can change results, so they tell apart runs that share all else.
_TIE_BREAKERS = ("total_rounds", "target_accuracy", "window_mode", "memory_limit_mb", "min_window")
_NOT_AXES = {
    *(NAME, "exp_name", "results_file", "root_output_dir", "output_dir", "resume", "seed"),
    *("rounds_per_checkpoint", "rounds_per_model", "rounds_per_eval", "eval_batch_size"),
    "inferred",
    *_TIE_BREAKERS,
    *(name for name, declared in options_of(MachineConfig).items() if not declared.defines_run),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Setting:
    values: dict[str, Any]  # By axis; an axis that has no effect here is absent.
    runs: list[Run]

    def key(self, axes: Iterable[str]) -> tuple[Any, ...]:
        """Equal for settings that agree on the axes, and in the order in which to show them."""
        return tuple(order(axis, self.values.get(axis)) for axis in axes)

    @property
    def counted(self) -> list[Run]:
        """The runs to average: those that finished or, failing that, those that got part way."""
        started = [run for run in self.runs if len(run.results) and run.status != "diverged"]
        return [run for run in started if run.finished] or started


def order(axis: str, value: Any) -> tuple[int, Any]:
    if value is None:
        return 0, 0
    if isinstance(value, str):
        return (2, "") if value == default_of(axis) else (2, value)
    return 1, math.inf if (axis, value) == ("client_batch_size", -1) else value


def default_of(axis: str) -> Any:
    return getattr(options_of(RunConfig).get(axis), "default", None)


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def varying(runs: Sequence[Run]) -> list[str]:
    """The hyperparameters that take several values among the runs that have them."""
    names = dict.fromkeys(name for run in runs for name in run.hparams)
    names = {n: None for n in names if n not in _NOT_AXES and not n.endswith("_digest")}
    return [name for name in names if _varies(name, runs)]


def find_settings(runs: Sequence[Run]) -> tuple[list[str], list[Setting]]:
    """Returns the axes and the settings, both in the order in which to show them."""
    axes = [name for name in varying(runs) if not _follows_algorithm(name, runs)]
    settings = _split(Setting({}, list(runs)), axes)
    for further in (_TIE_BREAKERS, [NAME]):
        settings = [part for setting in settings for part in _untie(setting, further)]
        axes += [name for name in further if any(name in s.values for s in settings)]
    first = ("data", "model", "partition", "algorithm")
    axes.sort(key=lambda a: first.index(a) - len(first) if a in first else is_learning_rate(a))
    return axes, sorted(settings, key=lambda setting: setting.key(axes))


def is_learning_rate(axis: str) -> bool:
    return axis.endswith(("learning_rate", "_lr", "/lr")) or axis == "lr"


def dimensions(axes: Sequence[str], settings: Sequence[Setting]) -> list[list[str]]:
    """Groups the axes that move together."""

    def pattern(axis: str) -> tuple[int, ...]:
        seen: dict[Any, int] = {}
        return tuple(seen.setdefault(setting.key([axis]), len(seen)) for setting in settings)

    return grouped(axes, pattern)


def chosen_by_algorithm(run: Run) -> dict[str, Any]:
    entry = ALGORITHMS.get(run.hparams.get("algorithm", ""))
    return {**entry.fixes, **entry.defaults} if entry else {}


def _varies(name: str, runs: Iterable[Run]) -> bool:
    """What the data decided is no choice, so it makes no axis beside the choice of the data."""
    return len({run.given(name) for run in runs if name in run.hparams}) > 1


def _follows_algorithm(name: str, runs: Sequence[Run]) -> bool:
    families = grouped(runs, lambda run: run.hparams.get("algorithm"))
    free = [
        run for run in runs if (name, run.hparams.get(name)) not in chosen_by_algorithm(run).items()
    ]
    return not any(_varies(name, group) for group in (free, *families))


def _split(setting: Setting, axes: Sequence[str]) -> list[Setting]:
    def values(run: Run) -> dict[str, Any]:
        known = run.hparams | {NAME: run.name}
        return setting.values | {axis: known[axis] for axis in axes if axis in known}

    groups = grouped(setting.runs, lambda run: Setting(values(run), []).key(axes))
    return [Setting(values(group[0]), group) for group in groups]


def _untie(setting: Setting, names: Sequence[str]) -> list[Setting]:
    """Runs with one seed are not repeats of each other."""
    twins = [runs for runs in grouped(setting.runs, lambda run: run.seed) if len(runs) > 1]
    useful = [n for n in names if any(n == NAME or _varies(n, runs) for runs in twins)]
    return _split(setting, useful)
