"""Warns where the choice of a tuned value is not to be trusted."""

from collections.abc import Sequence

from fedsim.metrics.columns import Column
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.ranking import Choice, Edge
from fedsim.reporting.settings import Setting, is_learning_rate

_EDGES: tuple[Edge, ...] = ("lowest", "highest")
_MAX_NAMES_SHOWN = 3


def warnings(analysis: Analysis) -> list[str]:
    """Returns all of them."""
    return [
        *_tuned_edges(analysis),
        *_edges_of_the_best(analysis),
        *_chosen_on_test_data(analysis),
        *_overruled_searches(analysis),
    ]


def axes_on_edge(analysis: Analysis, setting: Setting) -> list[str]:
    """Returns the tuned axes on which a shown setting has the highest or lowest value tried."""
    return [axis for axis in analysis.tuned_axes if analysis.choice_of(setting).edge(axis)]


def _tuned_edges(analysis: Analysis) -> list[str]:
    """Warns of each tuned axis whose best value lies on an edge, and says for which settings."""
    found = []
    for axis in analysis.tuned_axes:
        for edge in _EDGES:
            choices = [choice for choice in analysis.choices if choice.edge(axis) == edge]
            if choices:
                found.append(_edge_warning(axis, edge, _for_which(analysis, choices)))
    return found


def _edges_of_the_best(analysis: Analysis) -> list[str]:
    """Does the same where all values are shown, of a learning rate or of a sweep's range.

    Any other axis, such as the data's skew, is there to be compared along and not to be won.
    """
    axes = [
        axis
        for axis in analysis.compared_axes
        if (is_learning_rate(axis) or axis in analysis.searched_axes)
        and axis not in analysis.config.placed_axes
    ]
    if not axes:
        return []
    best = analysis.choose(analysis.settings).best
    # A rate that suits one optimizer or one data set says nothing of another's.
    held = [
        axis
        for axis in analysis.compared_axes
        if axis not in axes or isinstance(best.values.get(axis), str)
    ]
    choice = analysis.choose(
        [each for each in analysis.settings if each.key(held) == best.key(held)]
    )
    found = []
    for axis in axes:
        values = {setting.values.get(axis) for setting in choice.settings} - {None}
        is_switch = analysis.labels.is_sparse and len(values) <= 2  # As in an ablation.
        if not is_switch and (edge := choice.edge(axis)):
            found.append(_edge_warning(axis, edge, f" ({analysis.labels.value(axis, best)})"))
    return found


def _chosen_on_test_data(analysis: Analysis) -> list[str]:
    """A target is one of test data by its nature, and its captions say so."""
    criteria = [choice.criterion for choice in analysis.choices if len(choice.settings) > 1]
    for criterion in criteria:
        split = Column.of(criterion.metric.column).split
        if not criterion.target and (split in ("eval", "personalized") or split.endswith("test")):
            return [
                f"The best {' and '.join(analysis.tuned_axes)} is chosen on test data, which "
                "flatters the results. Train with --validation_fraction=0.1 to choose on that."
            ]
    return []


def _overruled_searches(analysis: Analysis) -> list[str]:
    overruled = [
        choice
        for choice in analysis.choices
        if any(map(analysis.has_won, choice.settings)) and not analysis.has_won(choice.best)
    ]
    if not overruled:
        return []
    return [
        f"The values that were tuned{_for_which(analysis, overruled)} are not those shown, since "
        "the folder also holds other runs, and some of those do better. Tune again with their "
        "values, or leave them out with --only."
    ]


def _for_which(analysis: Analysis, choices: Sequence[Choice]) -> str:
    if not analysis.compared_axes:
        return ""
    names = [analysis.labels.of(choice.best, analysis.compared_axes) for choice in choices]
    shown = names[:_MAX_NAMES_SHOWN]
    if len(names) > len(shown):
        shown.append(f"and {len(names) - len(shown)} more")
    return f" for {'; '.join(shown)}"


def _edge_warning(axis: str, edge: Edge, detail: str) -> str:
    direction = "lower" if edge == "lowest" else "higher"
    return (
        f"The best {axis} lies on the grid's edge: it is the {edge} tried{detail}. "
        f"Try {direction} values."
    )
