"""The rounds, the simulated time and the bytes that each setting takes to reach a target."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fedsim.reporting import drawing, styles
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.metrics import ROUNDS, SECONDS, Metric
from fedsim.reporting.reference import Reference
from fedsim.reporting.runs import Run
from fedsim.reporting.scoring import Target, of_every_seed
from fedsim.reporting.sections import parts
from fedsim.reporting.settings import Setting
from fedsim.reporting.statistics import Estimate, estimate
from fedsim.reporting.tables import Cell

_LOG_SCALE_RATIO = 10  # A panel is on a log scale if its values span more than this factor.
_MEASURED_COLOUR = styles.COLOURS[0]
_PUBLISHED_COLOUR = styles.COLOURS[1]


def section(analysis: Analysis, reference: Reference | None) -> parts.Section | None:
    """Shows what it took each setting to reach the target, if there is one."""
    target = analysis.target
    if target is None:
        return None
    has_clock = any(len(run.clock) for run in analysis.runs)
    costs = "Rounds, simulated time and bytes" if has_clock else "Rounds and bytes"
    description = f"{costs} until {target.metric.in_sentence} first reaches {target.text}."
    caption = parts.caption(description, parts.interval_note(analysis))
    if any(not target.rounds(setting).n for setting in analysis.settings):
        caption += " With >, a run has not got there, and the figure is a lower bound."
    tables = parts.setting_tables(
        analysis,
        "target",
        caption,
        lambda setting: _value_cells(target, setting, reference, has_clock),
    )
    pictures = []
    drawn = analysis.top(analysis.shown, drawing.MAX_ROWS)
    if any(target.rounds(setting).n for setting in drawn):
        pictures.append(_picture(analysis, target, drawn, reference, description))
    return parts.Section(f"{costs} to {target.text}", tables, pictures, printed=True)


def rounds_text(target: Target, setting: Setting, *, interval: bool = True) -> str:
    """Writes the mean rounds to the target, or a lower bound if some run has not reached it."""
    rounds = target.rounds(setting)
    if rounds.n:
        return ROUNDS.text(rounds) if interval else f"{rounds.mean:,.0f}"
    bound = _lower_bound(target, setting)
    return "diverged" if math.isinf(bound) else f"> {math.floor(bound):,}"


def seconds_text(target: Target, setting: Setting, *, interval: bool = True) -> str:
    """Does the same for the simulated time, or returns "" for a setting without a clock."""
    seconds = target.seconds(setting)
    if seconds.n:
        return SECONDS.text(seconds if interval else estimate([seconds.mean]))
    if not any(len(run.clock) for run in setting.runs):
        return ""
    bound = _lower_bound(target, setting, in_seconds=True)
    return "diverged" if math.isinf(bound) else f"> {SECONDS.text(estimate([bound]))}"


def _lower_bound(target: Target, setting: Setting, *, in_seconds: bool = False) -> float:
    """Returns the mean rounds if each run that is short of the target were just reaching it."""
    bounds = []
    for run in setting.runs:
        round_num = target.round_of(run)
        if math.isnan(round_num):
            if run.status == "diverged":
                return math.inf
            round_num = max(run.series(target.metric.column).index, default=0)
        bounds.append(run.clock.get(round_num, 0) if in_seconds else round_num)
    return float(np.mean(bounds))


def _megabytes(target: Target, setting: Setting, columns: Sequence[str]) -> Estimate:
    """Adds up columns of bytes until the target. It is empty unless every run has a total."""

    def total_of(run: Run) -> float:
        reached_in = target.round_of(run)
        curves = [run.series(column) for column in columns]
        if math.isnan(reached_in) or any(curve.empty for curve in curves):
            return math.nan
        return sum(curve[curve.index <= reached_in].sum() for curve in curves) / parts.MEGABYTE

    return estimate(of_every_seed(setting, total_of).values())


def _value_cells(
    target: Target, setting: Setting, reference: Reference | None, has_clock: bool
) -> list[Cell]:
    num_seeds = len(setting.runs)
    num_reached = sum(not math.isnan(target.round_of(run)) for run in setting.runs)
    rounds_data = parts.estimate_data(ROUNDS.column, target.rounds(setting))
    return [
        Cell("Reached", f"{num_reached}/{num_seeds}", {"reached": num_reached, "seeds": num_seeds}),
        Cell("Rounds", rounds_text(target, setting), rounds_data),
        *parts.reference_cells(reference, setting),
        *([_seconds_cell(target, setting)] if has_clock else []),
        _megabytes_cell(target, setting, "up"),
        _megabytes_cell(target, setting, "down"),
        parts.status_cell(setting),
    ]


def _seconds_cell(target: Target, setting: Setting) -> Cell:
    data = parts.estimate_data(SECONDS.column, target.seconds(setting))
    return Cell(SECONDS.name, seconds_text(target, setting), data)


def _megabytes_cell(target: Target, setting: Setting, direction: str) -> Cell:
    metric = Metric(f"megabytes_{direction}", f"MB {direction}")
    sent = _megabytes(target, setting, [f"bytes/{direction}"])
    text = metric.text(estimate([sent.mean]))  # Only the CSV file has the interval.
    return Cell(metric.name, text, parts.estimate_data(metric.column, sent))


def _picture(
    analysis: Analysis,
    target: Target,
    drawn: Sequence[Setting],
    reference: Reference | None,
    description: str,
) -> drawing.Picture:
    megabytes = [_megabytes(target, setting, ["bytes/up", "bytes/down"]).mean for setting in drawn]
    has_bytes = any(value > 0 for value in megabytes)
    names = [analysis.label(setting) for setting in drawn]
    has_seconds = any(target.seconds(setting).n for setting in drawn)
    figure, panels = drawing.rows_figure(names, num_panels=1 + has_seconds + has_bytes)
    entries = _draw_rounds(panels[0], target, drawn, reference)
    if has_seconds:
        _draw_seconds(panels[1], target, drawn)
    if has_bytes:
        panels[-1].plot(megabytes, range(len(drawn)), "o", color=_MEASURED_COLOUR)
        panels[-1].set_xlabel("MB, up and down")
    for panel in panels:
        _choose_scale(panel)
    if len(entries) > 1:
        drawing.legend(figure, entries)
    caption = parts.caption(
        description, parts.top_note(analysis, drawn), parts.settings_note(analysis)
    )
    return drawing.finish("target", caption, figure)


def _draw_rounds(
    panel: Axes, target: Target, settings: Sequence[Setting], reference: Reference | None
) -> dict[str, Line2D]:
    """Draws each setting's rounds on its row, and returns the legend's entries."""
    entries = {}
    estimates = [target.rounds(setting) for setting in settings]
    means = [rounds.mean for rounds in estimates]
    (entries["Mean"],) = panel.plot(means, range(len(settings)), "o", color=_MEASURED_COLOUR)
    for row, (setting, rounds) in enumerate(zip(settings, estimates, strict=True)):
        if rounds.n > 1:
            by_seed = [target.round_of(run) for run in setting.runs]
            (entries["Each seed"],) = panel.plot(
                by_seed, [row] * len(by_seed), "|-", color=_MEASURED_COLOUR, lw=0.6, ms=6
            )
        elif rounds.n == 0:
            bound = _lower_bound(target, setting)
            if 0 < bound < math.inf:
                (entries["Not reached by then"],) = panel.plot(
                    bound, row, ">", color=_MEASURED_COLOUR, mfc="white"
                )
        if reference and setting in reference.values:
            (entries[reference.label],) = panel.plot(
                reference.values[setting], row, "D", color=_PUBLISHED_COLOUR, mfc="none"
            )
    panel.set_xlabel(f"Rounds to {target.text}")
    return entries


def _draw_seconds(panel: Axes, target: Target, settings: Sequence[Setting]) -> None:
    for row, setting in enumerate(settings):
        if (seconds := target.seconds(setting)).n:
            by_seed = [target.seconds_of(run) for run in setting.runs]
            panel.plot(by_seed, [row] * len(by_seed), "|-", color=_MEASURED_COLOUR, lw=0.6, ms=6)
            panel.plot(seconds.mean, row, "o", color=_MEASURED_COLOUR)
    panel.set_xlabel(SECONDS.name)


def _choose_scale(panel: Axes) -> None:
    """Gives a panel a log scale, or a linear one that starts at zero."""
    low, high = panel.dataLim.intervalx
    if high > _LOG_SCALE_RATIO * low > 0:
        panel.set_xscale("log")
        drawing.plain_log_ticks(panel.xaxis)
    else:
        panel.set_xlim(0, 1.08 * high if high else 1)
