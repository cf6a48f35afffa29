"""Which axes go down a table's rows, which across its columns, and which make panels."""

from collections.abc import Sequence
from typing import NamedTuple

from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.data.config import CorpusConfig
from fedsim.reporting.config import ReportConfig
from fedsim.reporting.settings import Setting, count_distinct, group_by, is_learning_rate

MAX_PANELS = 12
_MAX_DEFAULT_COLUMNS = 8
_MIN_SHARE_OF_CELLS = 2 / 3  # A table that is emptier than this is not made unasked.
# With the options of the data, these describe the problem, and the others a way to solve it.
_PROBLEM_AXES = (
    "clients_per_round",
    "client_dropout_rate",
    "client_profiles",
    "availability",
    "attacker_fraction",
    "attack",
    "attack_scale",
    "noise_multiplier",
    "target_epsilon",
)


class Arrangement(NamedTuple):
    """The axes of each side. Together, the rows and the columns tell the settings apart."""

    rows: list[str]
    columns: list[str]
    panels: list[str]

    @property
    def axes(self) -> list[str]:
        return self.rows + self.columns


def arrange(config: ReportConfig, axes: Sequence[str], settings: Sequence[Setting]) -> Arrangement:
    """Follows the flags. Without them, methods go down the rows and problems across the columns.

    Raises:
      InputError: --rows and --columns leave several of the settings in one cell.
    """
    rows = list(config.rows)
    columns = list(config.columns)
    others = [axis for axis in axes if axis not in rows + columns]
    if rows and columns:
        _refuse_shared_cells(rows + columns, others, settings)
    elif rows or columns:
        (columns if rows else rows).extend(_needed(others, rows + columns, settings))
    else:
        needed = _needed(others, [], settings)
        columns = _default_columns(needed, settings)
        rows = [axis for axis in needed if axis not in columns]

    panels = list(config.panels)
    if not panels and rows and columns:
        panels = rows if "algorithm" in columns else columns
    num_panels = count_distinct(settings, panels)
    if num_panels > MAX_PANELS and config.panels:
        raise InputError(
            f"--panels would make {num_panels} panels, and the most is {MAX_PANELS}. Narrow the "
            "report with --only."
        )
    if num_panels > MAX_PANELS or panels == ["none"]:
        panels = []
    return Arrangement(rows, columns, panels)


def families(axes: Sequence[str], settings: Sequence[Setting]) -> list[list[str]]:
    """Groups the axes that belong in one label, such as an algorithm and its own parameter."""
    found: list[list[str]] = []
    for axis in axes:
        for family in found:
            if any(_are_related(axis, other, settings) for other in family):
                family.append(axis)
                break
        else:
            found.append([axis])
    return found


def follows_from(axis: str, others: Sequence[str], settings: Sequence[Setting]) -> bool:
    """Says whether settings that agree on the other axes always agree on this one."""
    return count_distinct(settings, [*others, axis]) == count_distinct(settings, others)


def _are_related(first: str, second: str, settings: Sequence[Setting]) -> bool:
    return any(
        follows_from(axis, [other], settings) or _applies_by(axis, other, settings)
        for axis, other in ((first, second), (second, first))
    )


def _applies_by(axis: str, other: str, settings: Sequence[Setting]) -> bool:
    """Says whether the axis has an effect with only some values of the other."""
    if all(axis in setting.values for setting in settings):
        return False
    groups = group_by(settings, lambda setting: setting.key([other]))
    return all(len({axis in setting.values for setting in group}) == 1 for group in groups)


def _needed(axes: Sequence[str], placed: Sequence[str], settings: Sequence[Setting]) -> list[str]:
    """Leaves out the axes that follow from those placed, and any rates that were set by hand."""
    needed = [axis for axis in axes if not follows_from(axis, placed, settings)]
    for rate in filter(is_learning_rate, reversed(needed.copy())):
        if follows_from(rate, [axis for axis in (*placed, *needed) if axis != rate], settings):
            needed.remove(rate)
    return needed


def _default_columns(axes: Sequence[str], settings: Sequence[Setting]) -> list[str]:
    _, *candidates = groups = families(axes, settings) or [[]]
    problems = [group for group in groups if _is_problem(group)]
    all_problems = [axis for group in problems for axis in group]
    for columns in (all_problems, *reversed(problems or candidates)):
        rows = [axis for axis in axes if axis not in columns]
        num_columns = count_distinct(settings, columns)
        num_cells = num_columns * count_distinct(settings, rows)
        is_full = len(settings) >= _MIN_SHARE_OF_CELLS * num_cells
        if rows and columns and is_full and num_columns <= _MAX_DEFAULT_COLUMNS:
            return columns
    return []


def _is_problem(family: Sequence[str]) -> bool:
    first = family[0] if family else ""
    return "algorithm" not in family and first in (*_PROBLEM_AXES, *options_of(CorpusConfig))


def _refuse_shared_cells(
    placed: Sequence[str], others: Sequence[str], settings: Sequence[Setting]
) -> None:
    if left := _needed(others, placed, settings):
        raise InputError(
            f"A cell of the table would hold several settings, which differ in {', '.join(left)}. "
            "Add that to --rows or --columns, pick one value with --only, or show the best with "
            "--best_of."
        )
