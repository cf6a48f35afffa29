"""Learning curves with bands over seeds: by round, by bytes, by simulated time and by epsilon."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fedsim.base.errors import InputError
from fedsim.reporting import drawing
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.metrics import Metric, has_numbers
from fedsim.reporting.runs import Run
from fedsim.reporting.sections import parts
from fedsim.reporting.sections.panels import Panels
from fedsim.reporting.settings import Setting
from fedsim.reporting.styles import Style

BANDS_NOTE = "A line is the mean over seeds, and its band their range."
_THIN_NOTE = "Where only some seeds go on, each is drawn thin."
_MARKERS_PER_LINE = 5
# The horizontal axis is on a log scale if some curves go this many times as far as others.
_LOG_SCALE_RATIO = 8
_BYTES_DIFFER_RATIO = 1.2  # Rounds that differ by this in their bytes get a figure by bytes.

# The vertical axis is cut if the curves, after their start, fill less than this share of it.
_ZOOM_BELOW_SHARE = 0.5
_START_DIVISOR = 5  # A curve's start is the first fifth of its rounds.
_ZOOM_MARGIN_BAD = 0.2
_ZOOM_MARGIN_GOOD = 0.06


class _Progress(NamedTuple):
    """What a curve is drawn against."""

    label: str
    in_sentence: str
    of_run: Callable[[Run], pd.Series]  # Its value by round. It is empty if the run has none.
    needs: str = ""  # What a run needs to have it.


def _megabytes(run: Run) -> pd.Series:
    sent = run.series("bytes/up").add(run.series("bytes/down"), fill_value=0)
    if not sent.any():
        return sent[:0]
    return sent.reindex(run.results.index, fill_value=0).cumsum() / parts.MEGABYTE


_PROGRESS = {
    "rounds": _Progress("Round", "round", lambda run: run.results.index.to_series()),
    "bytes": _Progress("MB sent, up and down", "bytes sent", _megabytes, "counts of bytes"),
    "time": _Progress("Simulated seconds", "simulated time", lambda run: run.clock, "a clock"),
    "epsilon": _Progress(
        "Privacy spent, ε", "privacy spent", lambda run: run.series("privacy/epsilon"), "privacy"
    ),
}


def section(analysis: Analysis) -> parts.Section:
    """Draws a figure for each metric and each thing to draw it against.

    Raises:
      InputError: No run has what --curves_by asks for.
    """
    runs = [run for setting in analysis.shown for run in setting.runs]
    for key in analysis.config.curves_by:
        if not _is_recorded(key, runs):
            raise InputError(
                f"--curves_by={key} needs runs with {_PROGRESS[key].needs}, and there are none. "
                "Leave it out."
            )
    pictures = []
    for number, metric in enumerate(analysis.metrics, start=1):
        name = "curves" if number == 1 else f"curves_{number}"
        for key in dict.fromkeys(analysis.config.curves_by or _telling_progress(runs, number == 1)):
            suffix = "" if key == "rounds" else f"_by_{key}"
            pictures.append(_picture(analysis, metric, name + suffix, key))
    return parts.Section("Learning curves", pictures=list(filter(None, pictures)), for_paper=True)


def draw(panel: Axes, curves: Sequence[pd.Series], style: Style) -> Line2D:
    """Draws the curves of a setting's seeds as `BANDS_NOTE` says, and returns the mean's line.

    The mean is drawn only where every seed has a value, or it would jump when one stops.
    """
    curves = [curve for curve in curves if len(curve)] or [pd.Series(dtype=float)]
    shared = pd.concat(curves, axis="columns", join="inner")
    # Each line's markers begin a little later, so that they do not hide those of the others.
    step = max(1, len(shared) // _MARKERS_PER_LINE)
    first = (step // 2 + len(panel.collections or panel.lines)) % step
    (line,) = panel.plot(
        shared.index, shared.mean(axis="columns"), markevery=(first, step), **style
    )
    if len(curves) > 1:
        low = shared.min(axis="columns")
        high = shared.max(axis="columns")
        panel.fill_between(shared.index, low, high, color=style["color"], alpha=0.15, linewidth=0)
        last_shared = max(shared.index, default=-math.inf)
        for curve in curves:
            rest = curve[curve.index >= last_shared]
            if len(rest) > 1:
                panel.plot(rest.index, rest, linewidth=0.5, alpha=0.8, markevery=[], **style)
    return line


def _is_recorded(key: str, runs: Sequence[Run]) -> bool:
    return any(len(_PROGRESS[key].of_run(run)) for run in runs)


def _telling_progress(runs: Sequence[Run], is_first_metric: bool) -> list[str]:
    """Returns rounds, and whatever else would not just draw the same curves again."""
    keys = ["rounds", "time"]
    if is_first_metric:
        sent = (run.series("bytes/up").mean() + run.series("bytes/down").mean() for run in runs)
        per_round = [num_bytes for num_bytes in sent if num_bytes > 0]
        if per_round and max(per_round) > _BYTES_DIFFER_RATIO * min(per_round):
            keys.append("bytes")
        keys.append("epsilon")
    return [key for key in keys if _is_recorded(key, runs)]


def _picture(analysis: Analysis, metric: Metric, name: str, key: str) -> drawing.Picture | None:
    progress = _PROGRESS[key]
    having = [setting for setting in analysis.shown if _is_recorded(key, setting.runs)]
    scored = [each for each in having if has_numbers(metric.column, each.runs)]
    if not scored:
        return None
    layout = Panels(analysis, scored)
    curves = {setting: _seed_curves(setting, metric, key) for setting in layout.drawn}
    may_be_log = analysis.ranking_target is not None or key in ("bytes", "epsilon")
    log_scale = may_be_log and _lengths_differ_widely(curves)
    target = analysis.target
    if target and target.metric.column != metric.column:
        target = None

    def draw_line(panel: Axes, settings: list[Setting], style: Style) -> Line2D:
        seed_curves = curves[settings[0]]
        if log_scale:  # It has no place for round 0.
            seed_curves = [curve[curve.index > 0] for curve in seed_curves]
        return draw(panel, seed_curves, style)

    figure, panels = layout.draw(draw_line, progress.label, metric.label)
    for panel in panels:
        if target:
            panel.axhline(target.value * metric.scale, color="0.5", linewidth=0.6, zorder=1)
        panel.margins(x=0.025)
    if log_scale:
        panels[0].set_xscale("log")
        drawing.plain_log_ticks(panels[0].xaxis)
    else:
        ticks = MaxNLocator("auto", integer=key == "rounds", steps=[1, 2, 5, 10])
        panels[0].xaxis.set_major_locator(ticks)
    healthy = [_healthy_curves(settings, curves) for settings in layout.by_panel]
    is_zoomed = _zoom(panels, list(filter(None, healthy)), metric.maximize)

    have_other_ends = any(len({c.index[-1] for c in seeds}) > 1 for seeds in curves.values())
    caption = parts.caption(
        f"{metric.name} by {progress.in_sentence}.",
        parts.only_if(
            len(having) < len(analysis.shown), f"Runs without {progress.needs} are left out."
        ),
        parts.only_if(any(len(seed_curves) > 1 for seed_curves in curves.values()), BANDS_NOTE),
        parts.only_if(have_other_ends, _THIN_NOTE),
        "The grey line is the target." if target else "",
        parts.only_if(is_zoomed, "The vertical axis is cut."),
        layout.note,
        parts.settings_note(analysis),
    )
    return drawing.finish(name, caption, figure)


def _seed_curves(setting: Setting, metric: Metric, key: str) -> list[pd.Series]:
    curves = []
    for run in setting.averaged_runs or setting.runs:
        values = run.series(metric.column) * metric.scale
        if key != "rounds":
            values = values.groupby(_PROGRESS[key].of_run(run).reindex(values.index)).last()
        if len(values):
            curves.append(values)
    if key == "rounds" or not curves:
        return curves
    # Seeds are evaluated at different times, so each holds its latest value at the others'.
    held = pd.concat(curves, axis="columns", ignore_index=True).sort_index()
    held = held.ffill(limit_area="inside")
    return [held[seed].dropna() for seed in held]


def _healthy_curves(
    settings: Sequence[Setting], curves: Mapping[Setting, list[pd.Series]]
) -> list[pd.Series]:
    """Returns the settings' curves, but not of those in which every run diverged."""
    return [curve for setting in settings if setting.averaged_runs for curve in curves[setting]]


def _lengths_differ_widely(curves: Mapping[Setting, list[pd.Series]]) -> bool:
    ends = [
        max(curve.index[-1] for curve in seed_curves)
        for setting, seed_curves in curves.items()
        if seed_curves and setting.averaged_runs
    ]
    return bool(ends) and max(ends) > _LOG_SCALE_RATIO * min(ends) > 0


def _zoom(panels: Sequence[Axes], by_panel: Sequence[Sequence[pd.Series]], maximize: bool) -> bool:
    """Cuts off the first rounds' values if they would squeeze the rest into a sliver.

    Returns whether it did.
    """
    if not by_panel:
        return False
    sign = 1 if maximize else -1  # From here on, higher is better.
    worst = min(_lowest_to_show([sign * curve for curve in curves]) for curves in by_panel)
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


def _lowest_to_show(curves: Sequence[pd.Series]) -> float:
    """A panel keeps every curve's end in view, and the lowest point of a typical curve."""
    after_start = [curve[curve.index >= curve.index[-1] / _START_DIVISOR] for curve in curves]
    lowest_end = min(curve.iloc[-1] for curve in after_start)
    return min(lowest_end, pd.Series([curve.min() for curve in after_start]).median())
