"""Warns where the best value of an axis is the highest or lowest that was tried."""

import math
from collections.abc import Sequence
from typing import Literal

from fedsim.reporting.analysis import Analysis
from fedsim.reporting.settings import Setting, magnitude

Edge = Literal["lowest", "highest"]

MARK = "†"  # Follows such a value in a table.
_EDGES: tuple[Edge, ...] = ("lowest", "highest")
_MAX_NAMES_SHOWN = 3


def find_edge(analysis: Analysis, axis: str, settings: Sequence[Setting]) -> Edge | None:
    """Says at which end of the axis the best of the settings lies, if one could go beyond it."""
    best = analysis.best(settings)
    value = _number_on(axis, best)
    numbers = (_number_on(axis, setting) for setting in settings)
    tried = {number for number in numbers if number is not None}
    if value is None or len(tried) < 2 or not analysis.setting_value(best, analysis.metric).n:
        return None
    can_go_lower = value != 0 and not (isinstance(value, int) and value == 1)
    if value == min(tried) and can_go_lower:
        return "lowest"
    if value == max(tried) and value != math.inf:
        return "highest"
    return None


def tuned_axis_warnings(analysis: Analysis) -> list[str]:
    """Warns of each tuned axis whose best value lies on an edge, and says for which settings."""
    warnings = []
    for axis in analysis.tuned_axes:
        for edge in _EDGES:
            names = [
                analysis.labels.of(group[0], analysis.compared_axes)
                for group in analysis.tuning_groups
                if find_edge(analysis, axis, group) == edge
            ]
            if names:
                detail = f" for {_list_briefly(names)}" if analysis.compared_axes else ""
                warnings.append(_warning(axis, edge, detail))
    return warnings


def best_setting_warnings(analysis: Analysis, axes: Sequence[str]) -> list[str]:
    """Warns of each of these axes, unless it is tuned, on whose edge the best setting lies."""
    best = analysis.best(analysis.settings)
    # A rate that suits one optimizer says nothing of another's, so only like settings count.
    text_axes = [axis for axis in analysis.axes if isinstance(best.values.get(axis), str)]
    alike = [
        setting for setting in analysis.settings if setting.key(text_axes) == best.key(text_axes)
    ]
    warnings = []
    for axis in axes:
        values = {setting.values.get(axis) for setting in alike} - {None}
        is_switch = analysis.labels.is_sparse and len(values) <= 2  # As in an ablation.
        if axis in analysis.tuned_axes or is_switch:
            continue
        if edge := find_edge(analysis, axis, alike):
            warnings.append(_warning(axis, edge, f" ({analysis.labels.value(axis, best)})"))
    return warnings


def _number_on(axis: str, setting: Setting) -> float | None:
    """Returns the setting's place on the axis, or None if its value there is no number."""
    value = setting.values.get(axis)
    if value is None or isinstance(value, bool | str):
        return None
    return magnitude(axis, value)


def _list_briefly(names: list[str]) -> str:
    shown = names[:_MAX_NAMES_SHOWN]
    if len(names) > len(shown):
        shown.append(f"and {len(names) - len(shown)} more")
    return "; ".join(shown)


def _warning(axis: str, edge: Edge, detail: str) -> str:
    direction = "lower" if edge == "lowest" else "higher"
    return (
        f"The best {axis} lies on the grid's edge: it is the {edge} tried{detail}. "
        f"Try {direction} values."
    )
