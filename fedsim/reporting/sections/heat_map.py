"""The score of every cell of a grid."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib import colors, patches
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import QuadMesh

from fedsim.reporting import drawing, selection, styles
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.ranking import Choice
from fedsim.reporting.sections import parts
from fedsim.reporting.sections.target import rounds_text, seconds_text
from fedsim.reporting.settings import (
    Key,
    Setting,
    count_distinct,
    group_by,
    group_linked_axes,
    is_learning_rate,
)
from fedsim.reporting.statistics import estimate

_TITLE = "Heat map"
_MAX_COLUMNS = 14
_MAX_COLUMNS_IN_LARGE_TYPE = 8
_PARTIAL_MARK = "*"
_LOG_SCALE_RATIO = 10  # The colours are on a log scale if the values span more than this factor.
_LUMINANCE_WEIGHTS = (0.3, 0.6, 0.1)  # Of red, green and blue.


@dataclasses.dataclass(frozen=True)
class _Side:
    """The rows or the columns of the map."""

    axes: list[str]
    examples: dict[Key, Setting]  # A setting from each row or column, in order.

    @classmethod
    def of(cls, analysis: Analysis, axes: list[str]) -> "_Side":
        ordered = analysis.in_order(analysis.settings, axes)
        return cls(axes, {setting.key(axes): setting for setting in ordered})

    def __len__(self) -> int:
        return len(self.examples)

    def index(self, setting: Setting) -> int:
        return list(self.examples).index(setting.key(self.axes))


class _Score(NamedTuple):
    value: float  # It decides the cell's colour. NaN leaves the cell grey.
    text: str

    @property
    def is_partial(self) -> bool:
        return _PARTIAL_MARK in self.text


def section(analysis: Analysis) -> parts.Section | None:
    """Draws the map that --heat_map asks for, or else one of all settings if they form a grid."""
    chosen_axes = _choose_axes(analysis)
    if chosen_axes is None:
        return None
    row_axes, column_axes = chosen_axes
    rows = _Side.of(analysis, row_axes)
    columns = _Side.of(analysis, column_axes)
    cells = group_by(analysis.settings, lambda setting: setting.key(row_axes + column_axes))
    is_requested = bool(analysis.config.heat_map)

    if len(rows) > drawing.MAX_ROWS or len(columns) > _MAX_COLUMNS:
        # A sweep has about as many columns as cells, and nobody expects a map of it.
        is_grid = len(columns) <= _MAX_COLUMNS and len(cells) > 2 * _MAX_COLUMNS
        if not is_requested and not is_grid:
            return None
        warning = (
            f"A heat map has at most {drawing.MAX_ROWS} rows and {_MAX_COLUMNS} columns. "
            "Narrow it with --only or --heat_map."
        )
        return parts.Section(_TITLE, warnings=[warning])

    # An ablation changes one thing at a time, and so fills only one row and one column.
    is_ablation = 3 < len(cells) < len(rows) + len(columns)
    if is_ablation and not is_requested:
        return None

    best_of_cells = [analysis.choose(cell).best for cell in cells]
    return parts.Section(_TITLE, pictures=[_picture(analysis, rows, columns, best_of_cells)])


def _choose_axes(analysis: Analysis) -> tuple[list[str], list[str]] | None:
    """Returns the axes of the rows and of the columns, or None if only one thing varies."""
    if analysis.config.heat_map:
        for name in analysis.config.heat_map:
            selection.check_axis("heat_map", name, analysis.axes)
        row_axis, column_axis = analysis.config.heat_map
        return [row_axis], [column_axis]
    groups = group_linked_axes(analysis.axes, analysis.settings)
    if len(groups) < 2:
        return None

    def suitability_for_columns(axes: list[str]) -> tuple[bool, bool, int]:
        is_tuned = axes[0] in analysis.tuned_axes
        return is_tuned, is_learning_rate(axes[0]), count_distinct(analysis.settings, axes)

    column_axes = max(reversed(groups), key=suitability_for_columns)  # The last of equals wins.
    row_axes = [axis for axis in analysis.axes if axis not in column_axes]
    return row_axes, column_axes


def _score(analysis: Analysis, setting: Setting) -> _Score:
    target = analysis.ranking_target
    if target and target.is_timed:
        return _Score(target.seconds(setting).mean, seconds_text(target, setting, interval=False))
    if target:
        return _Score(target.rounds(setting).mean, rounds_text(target, setting, interval=False))
    value = analysis.setting_value(setting, analysis.metric)
    if not value.n:
        run = setting.runs[0]
        return _Score(math.nan, "" if run.finished else run.status)
    text = analysis.metric.text(estimate([value.mean]))
    if value.n < len(setting.runs) or not setting.averaged_runs[0].finished:
        text += _PARTIAL_MARK
    return _Score(value.mean * analysis.metric.scale, text)


def _picture(
    analysis: Analysis, rows: _Side, columns: _Side, cells: Sequence[Setting]
) -> drawing.Picture:
    # Tuned values stand beside each other on the seeds by which they were compared.
    scores = {each: _score(analysis, analysis.choice_of(each).as_compared(each)) for each in cells}
    values = np.full((len(rows), len(columns)), np.nan)
    for setting, score in scores.items():
        values[rows.index(setting), columns.index(setting)] = score.value
    target = analysis.ranking_target
    quantity = target.label if target else analysis.metric.label
    is_crowded = len(columns) > _MAX_COLUMNS_IN_LARGE_TYPE / (4 if drawing.is_narrow() else 1)

    figure = drawing.figure(*_figure_size(rows, columns))
    panel = figure.subplots()
    norm = _colour_scale(list(scores.values()))
    higher_is_better = analysis.metric.maximize and not target
    palette = matplotlib.colormaps["viridis" if higher_is_better else "viridis_r"]
    mesh = panel.pcolormesh(
        values, cmap=palette.with_extremes(bad="0.93"), norm=norm, edgecolors="white", linewidth=0.8
    )
    colour_bar = figure.colorbar(
        mesh, label=drawing.wrap_label(quantity, 30), aspect=max(12, 1.5 * len(rows))
    )
    if isinstance(norm, colors.LogNorm):
        drawing.plain_log_ticks(colour_bar.ax.yaxis)

    _set_ticks(analysis, panel.yaxis, rows, label_width=24 if drawing.is_narrow() else 44)
    _set_ticks(analysis, panel.xaxis, columns, label_width=14)
    if len(rows.axes) == 1:  # With several, the ticks name them.
        panel.set_ylabel(_side_label(analysis, rows))
    panel.set_xlabel(_side_label(analysis, columns))
    panel.invert_yaxis()
    panel.tick_params(length=0, labelsize=6 if is_crowded else None)
    panel.spines[:].set_visible(False)

    is_tuned_by_row = columns.axes == analysis.tuned_axes and rows.axes == analysis.compared_axes
    choices = analysis.choices if is_tuned_by_row else [analysis.choose(cells)]
    winners = [choice.best for choice in choices]
    for setting, score in scores.items():
        row = rows.index(setting)
        column = columns.index(setting)
        panel.text(
            column + 0.5,
            row + 0.5,
            score.text,
            ha="center",
            va="center",
            color=_text_colour(mesh, score.value),
            size=5 if is_crowded else 7.5,
        )
        if setting in winners and not math.isnan(score.value):
            _draw_box(panel, row, column)

    caption = _caption(analysis, quantity, list(scores.values()), choices)
    return drawing.finish("heat_map", caption, figure)


def _figure_size(rows: _Side, columns: _Side) -> tuple[float, float]:
    """Returns the height and the width, in inches."""
    height = 0.8 + 0.28 * len(rows)
    width = 1.8 + 0.7 * len(columns)
    if len(rows.axes) > 1:  # The rows then have longer labels.
        width += 1.0
    return max(2.0, height), width


def _colour_scale(scores: Sequence[_Score]) -> colors.Normalize:
    finite = [score for score in scores if math.isfinite(score.value)]
    # Runs that are only part of the way would use up the range of colours.
    complete = [score for score in finite if not score.is_partial]
    values = [score.value for score in complete or finite]
    low = min(values, default=1)
    high = max(values, default=1)
    if high > _LOG_SCALE_RATIO * low > 0:
        return colors.LogNorm(low, high)
    return colors.Normalize(low, high)


def _set_ticks(analysis: Analysis, axis: Axis, side: _Side, label_width: int) -> None:
    texts = []
    for setting in side.examples.values():
        if len(side.axes) == 1:
            text = analysis.labels.value(side.axes[0], setting) or "n/a"
        else:
            text = analysis.labels.of(setting, side.axes)
        texts.append(drawing.wrap_label(text, label_width))
    axis.set_ticks(np.arange(len(side)) + 0.5, texts)


def _side_label(analysis: Analysis, side: _Side) -> str:
    return drawing.wrap_label(", ".join(analysis.names.title(axis) for axis in side.axes))


def _text_colour(mesh: QuadMesh, value: float) -> str:
    """Returns the colour that can be read on the cell of that value."""
    if math.isnan(value):
        return "black"
    [(red, green, blue, _)] = mesh.to_rgba(np.array([value]))
    luminance = np.dot((red, green, blue), _LUMINANCE_WEIGHTS)
    return "white" if luminance < 0.5 else "black"


def _draw_box(panel: Axes, row: int, column: int) -> None:
    """Outlines a cell, just inside its borders."""
    box = patches.Rectangle(
        (column + 0.02, row + 0.04),
        width=0.96,
        height=0.92,
        fill=False,
        edgecolor=styles.COLOURS[1],
        linewidth=1.5,
        clip_on=False,
    )
    panel.add_patch(box)


def _caption(
    analysis: Analysis, quantity: str, scores: Sequence[_Score], choices: Sequence[Choice]
) -> str:
    if not analysis.ranking_target:
        quantity += f" {analysis.rounds_counted}"
    boxed = "the best of each row" if len(choices) > 1 else "the best"
    sentences = [f"{quantity}.", f"The box marks {boxed}, by {parts.basis(choices)}."]
    if any(choice.seeds for choice in analysis.choices):
        sentences.append("Only the seeds that all tuned values were run with count here.")
    if len(scores) < len(analysis.settings):
        sentences.append("A cell is the best over the other axes.")
    if any(score.is_partial for score in scores):
        sentences.append(f"With {_PARTIAL_MARK}, not every run finished.")
    return parts.caption(*sentences)
