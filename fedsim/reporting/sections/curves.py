"""Learning curves, by round and by simulated time, with bands over seeds."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fedsim.reporting import drawing
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.metrics import Metric
from fedsim.reporting.sections import parts
from fedsim.reporting.settings import Setting, count_distinct, group_by

MAX_LINES = 14  # In one panel.
BANDS_NOTE = (
    "A line is the mean over seeds and its band their range; where only some seeds go on, "
    "each is drawn thin."
)
_HEIGHT = 2.7
_NARROW_WIDTH = 4.5
_MAX_LINES_IF_NARROW = 4
# The rounds are on a log scale if some settings take this many times as long as others.
_LOG_SCALE_RATIO = 8

# A figure is divided into panels once it has this many settings, and sooner by partition.
_MIN_SETTINGS_FOR_PANELS = 7
_MIN_SETTINGS_FOR_PARTITION_PANELS = 4
_MAX_PANELS = 3
# Panels times lines, over the settings that exist. At 1, every panel has every line.
_MAX_PLACES_PER_SETTING = 1.34

# The vertical axis is cut if the curves, after their start, fill less than this share of it.
_ZOOM_BELOW_SHARE = 0.4
_START_DIVISOR = 5  # A curve's start is the first fifth of its rounds.
_ZOOM_MARGIN_BAD = 0.3
_ZOOM_MARGIN_GOOD = 0.08


def section(analysis: Analysis) -> parts.Section:
    """Draws a figure for each metric, and a second if any runs have a clock."""
    pictures = []
    for number, metric in enumerate(analysis.metrics, start=1):
        name = "curves" if number == 1 else f"curves_{number}"
        pictures.append(_picture(analysis, metric, name, by_time=False))
        if any(len(run.clock) for setting in analysis.shown for run in setting.runs):
            pictures.append(_picture(analysis, metric, f"{name}_by_time", by_time=True))
    return parts.Section("Learning curves", pictures=pictures)


def draw(panel: Axes, curves: Sequence[pd.Series], style: Mapping[str, Any]) -> Line2D:
    """Draws the curves of a setting's seeds as `BANDS_NOTE` says, and returns the mean's line.

    The mean is drawn only where every seed has a value, or it would jump when one stops.
    """
    curves = [curve for curve in curves if len(curve)] or [pd.Series(dtype=float)]
    shared = pd.concat(curves, axis="columns", join="inner")
    marker = "o" if len(shared) == 1 else None
    (line,) = panel.plot(shared.index, shared.mean(axis="columns"), marker=marker, **style)
    if len(curves) > 1:
        low = shared.min(axis="columns")
        high = shared.max(axis="columns")
        panel.fill_between(shared.index, low, high, color=style["color"], alpha=0.18, linewidth=0)
        last_shared_round = max(shared.index, default=-math.inf)
        for curve in curves:
            rest = curve[curve.index >= last_shared_round]
            panel.plot(rest.index, rest, linewidth=0.5, alpha=0.8, **style)
    return line


def _picture(analysis: Analysis, metric: Metric, name: str, by_time: bool) -> drawing.Picture:
    panel_axes = _find_panel_axes(analysis)
    all_by_panel = group_by(analysis.shown, lambda setting: setting.key(panel_axes))
    by_panel = [analysis.top(settings, MAX_LINES) for settings in all_by_panel]
    label_of = _line_labels(analysis, by_panel, panel_axes)
    labels = list(dict.fromkeys(label_of.values()))
    curves_of = _seed_curves_by_time if by_time else _seed_curves
    curves = {setting: curves_of(setting, metric) for setting in label_of}
    log_scale = analysis.ranking_target is not None and _lengths_differ_widely(curves)
    target = analysis.target if analysis.target and analysis.target.metric == metric else None

    is_wide = bool(panel_axes) or len(labels) > _MAX_LINES_IF_NARROW
    figure = drawing.figure(_HEIGHT, drawing.WIDTH if is_wide else _NARROW_WIDTH)
    panels = list(figure.subplots(1, len(by_panel), sharex=True, sharey=True, squeeze=False)[0])
    lines = {}
    for panel, settings in zip(panels, by_panel, strict=True):
        for setting in settings:
            seed_curves = curves[setting]
            if log_scale:  # It has no place for round 0.
                seed_curves = [curve[curve.index > 0] for curve in seed_curves]
            label = label_of[setting]
            lines[label] = draw(panel, seed_curves, drawing.line_style(labels.index(label)))
        if target:
            panel.axhline(target.value * metric.scale, color="0.3", lw=0.7, linestyle=":")
        title = analysis.labels.of(settings[0], panel_axes) if panel_axes else ""
        _format_panel(panel, title, "Simulated seconds" if by_time else "Round", log_scale)
    if log_scale:
        drawing.plain_log_ticks(panels[0].xaxis)
    panels[0].set_ylabel(drawing.wrap_label(metric.label, 36))
    is_zoomed = _zoom(panels, _healthy_curves(curves), metric.maximize)
    if len(labels) > 1:
        drawing.legend(figure, {label: lines[label] for label in labels})

    sentences = [f"{metric.name} by {'simulated time' if by_time else 'round'}."]
    if by_time and not analysis.is_timed:
        sentences.append("Runs without a clock are left out.")
    if any(len(seed_curves) > 1 for seed_curves in curves.values()):
        sentences.append(BANDS_NOTE)
    if target:
        sentences.append("The dotted line is the target.")
    if is_zoomed:
        sentences.append("The vertical axis is cut.")
    if len(curves) < len(analysis.shown):
        sentences.append(f"The best {len(curves)} of {len(analysis.shown)} settings are drawn.")
    return drawing.finish(name, parts.caption(*sentences, parts.settings_note(analysis)), figure)


def _find_panel_axes(analysis: Analysis) -> list[str]:
    """Returns the axis that gets a panel for each value, as a list that is empty if none does.

    That is an axis of two or three values, each with about the same settings on the other axes.
    """
    shown = analysis.shown
    if "partition" in analysis.compared_axes:
        min_settings = _MIN_SETTINGS_FOR_PARTITION_PANELS
    else:
        min_settings = _MIN_SETTINGS_FOR_PANELS
    if len(shown) < min_settings:
        return []
    for axis in analysis.compared_axes:
        other_axes = [other for other in analysis.compared_axes if other != axis]
        num_panels = count_distinct(shown, [axis])
        num_lines = count_distinct(shown, other_axes)
        is_nearly_full = num_panels * num_lines <= _MAX_PLACES_PER_SETTING * len(shown)
        if 2 <= num_panels <= _MAX_PANELS and num_lines > 1 and is_nearly_full:
            return [axis]
    return []


def _line_labels(
    analysis: Analysis, by_panel: Sequence[Sequence[Setting]], panel_axes: Sequence[str]
) -> dict[Setting, str]:
    """Returns the label of each setting that is drawn, in the legend's order."""
    drawn = [setting for settings in by_panel for setting in settings]
    axes = analysis.axes
    if panel_axes:
        # The panels share one legend, so a label cannot depend on the tuned values.
        axes = [axis for axis in analysis.compared_axes if axis not in panel_axes]
        drawn.sort(key=lambda setting: setting.key(axes))
    return {setting: analysis.labels.of(setting, axes) for setting in drawn}


def _seed_curves(setting: Setting, metric: Metric) -> list[pd.Series]:
    runs = setting.averaged_runs or setting.runs
    curves = [run.series(metric.column) * metric.scale for run in runs]
    return [curve for curve in curves if len(curve)]


def _seed_curves_by_time(setting: Setting, metric: Metric) -> list[pd.Series]:
    """Seeds are evaluated at different times, so each holds its latest value at the others'."""
    curves = []
    for run in setting.averaged_runs or setting.runs:
        values = run.series(metric.column) * metric.scale
        by_time = values.groupby(run.clock.reindex(values.index)).last()
        if len(by_time):
            curves.append(by_time)
    if not curves:
        return []
    held = pd.concat(curves, axis="columns", ignore_index=True).sort_index()
    held = held.ffill(limit_area="inside")
    return [held[seed].dropna() for seed in held]


def _healthy_curves(curves: Mapping[Setting, list[pd.Series]]) -> list[pd.Series]:
    """Returns all curves but those of the settings in which every run diverged."""
    return [curve for setting in curves if setting.averaged_runs for curve in curves[setting]]


def _lengths_differ_widely(curves: Mapping[Setting, list[pd.Series]]) -> bool:
    last_rounds = [
        max(curve.index[-1] for curve in seed_curves)
        for setting, seed_curves in curves.items()
        if seed_curves and setting.averaged_runs
    ]
    return bool(last_rounds) and max(last_rounds) > _LOG_SCALE_RATIO * min(last_rounds) > 0


def _format_panel(panel: Axes, title: str, unit: str, log_scale: bool) -> None:
    panel.set(
        xlabel=unit,
        title=drawing.wrap_label(title, 28),
        xscale="log" if log_scale else "linear",
    )
    panel.xaxis.set_major_locator(MaxNLocator("auto", integer=unit == "Round", steps=[1, 2, 5, 10]))
    panel.margins(x=0.01)
    panel.grid()


def _zoom(panels: Sequence[Axes], curves: Sequence[pd.Series], maximize: bool) -> bool:
    """Cuts off the first rounds' values if they would squeeze the rest into a sliver.

    Returns whether it did.
    """
    if not curves:
        return False
    sign = 1 if maximize else -1  # From here on, higher is better.
    after_start = [
        sign * curve[curve.index >= curve.index[-1] / _START_DIVISOR] for curve in curves
    ]
    # The view keeps every curve's end, and the worst point of a typical curve.
    worst_end = min(curve.iloc[-1] for curve in after_start)
    typical_worst = pd.Series([curve.min() for curve in after_start]).median()
    worst = min(worst_end, typical_worst)
    limits = [limit for panel in panels for limit in panel.dataLim.intervaly]
    best = max(sign * limit for limit in limits if math.isfinite(limit))

    span = best - worst
    bottom, top = panels[0].get_ylim()
    if not 0 < span < _ZOOM_BELOW_SHARE * (top - bottom):
        return False
    bad_end = sign * (worst - _ZOOM_MARGIN_BAD * span)
    good_end = sign * (best + _ZOOM_MARGIN_GOOD * span)
    panels[0].set_ylim(min(bad_end, good_end), max(bad_end, good_end))  # The panels share it.
    return True
