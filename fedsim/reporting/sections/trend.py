"""The final score against a numeric axis, such as the privacy budget or the share of attackers."""

import math
from collections.abc import Mapping, Sequence

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fedsim.base.errors import InputError
from fedsim.reporting import arrangement, drawing, measures
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.measures import Measure, Result
from fedsim.reporting.sections import parts
from fedsim.reporting.sections.panels import Panels
from fedsim.reporting.settings import Key, Setting, count_distinct, group_by, number_on, numbers_on
from fedsim.reporting.styles import Style

_MIN_VALUES_UNASKED = 3
_MAX_TICKS = 8
_LOG_SCALE_RATIO = 8  # The axis is on a log scale if its values span this factor or more.
_GAP_SHARE = 0.25  # A value that is no number stands this share of the axis apart from the rest.


def section(analysis: Analysis) -> parts.Section | None:
    """Draws against the axis of --against, or else against one with three numbers or more.

    Raises:
      InputError: The axis of --against has fewer than two numbers.
    """
    axis = analysis.config.against or _default_axis(analysis)
    if axis is None:
        return None
    settings = analysis.shown
    if axis in analysis.tuned_axes:
        settings = _best_at_each_value(analysis, axis)
    if len(_numbers(axis, settings)) < 2:
        raise InputError(f"--against needs an axis with two numbers or more, and {axis} is none.")
    pictures = [
        _picture(analysis, settings, axis, measure, "trend" if number == 1 else f"trend_{number}")
        for number, measure in enumerate(measures.chosen(analysis), start=1)
    ]
    title = f"By {analysis.names.axis(axis)}"
    return parts.Section(title, pictures=list(filter(None, pictures)), for_paper=True)


def _default_axis(analysis: Analysis) -> str | None:
    """Returns the first axis that has enough numbers, and lines that are not mere points."""
    arranged = analysis.arrangement
    for axis in (*arranged.columns, *arranged.rows):
        along = _along(analysis, axis, analysis.shown)
        others = [other for other in arranged.axes if other not in along]
        if _most_numbers_in_a_line(axis, others, analysis.shown) >= _MIN_VALUES_UNASKED:
            return axis
    return None


def _most_numbers_in_a_line(axis: str, line_axes: list[str], settings: Sequence[Setting]) -> int:
    lines = group_by(settings, lambda setting: setting.key(line_axes))
    return max(len(_numbers(axis, line)) for line in lines)


def _along(analysis: Analysis, axis: str, settings: Sequence[Setting]) -> list[str]:
    """Returns the axis and those that change with it, as the partition does with alpha."""
    others = [other for other in analysis.arrangement.axes if other not in (axis, "algorithm")]
    return [axis, *(each for each in others if arrangement.follows_from(each, [axis], settings))]


def _best_at_each_value(analysis: Analysis, axis: str) -> list[Setting]:
    """Returns each value of a tuned axis at the best of the others, on the seeds that all have."""
    found = []
    for choice in analysis.choices:
        for group in group_by(choice.settings, lambda setting: setting.key([axis])):
            found.append(choice.as_compared(analysis.choose(group).best))
    return found


def _numbers(axis: str, settings: Sequence[Setting]) -> list[float]:
    return [number for number in numbers_on(axis, settings) if number < math.inf]


class _Scale:
    """Places settings along the horizontal axis, which is linear in their positions.

    Those without a number, such as "IID" or "no attack", stand apart at one end.

    Attributes:
      is_log: Whether the positions are logarithms.
      ticks: The text of each position.
      companions: The other axes that change from one number to the next.
    """

    def __init__(self, analysis: Analysis, axis: str, along: list[str], drawn: Sequence[Setting]):
        self._axis = axis
        self._along = along
        numbers = _numbers(axis, drawn) or [0]
        self.is_log = numbers[-1] >= _LOG_SCALE_RATIO * numbers[0] > 0
        low = self._scaled(numbers[0])
        high = self._scaled(numbers[-1])
        gap = _GAP_SHARE * (high - low) or 1
        # Leaving out an attack or noise is like a 0. Leaving out most other things lifts a limit.
        is_like_zero = axis in ("attacker_fraction", "noise_multiplier")

        numbered = [setting for setting in drawn if self.has_number(setting)]
        self.companions = [other for other in along[1:] if count_distinct(numbered, [other]) > 1]

        self._apart: dict[Key, float] = {}
        self.ticks: dict[float, str] = {}
        for setting in analysis.in_order(drawn, along):
            text = analysis.labels.value(axis, setting)
            if not self.has_number(setting):
                steps = gap * (len(self._apart) + 1)
                self._apart.setdefault(
                    setting.key(along), low - steps if is_like_zero else high + steps
                )
                text = text or (analysis.labels.heading(setting, along[1:]) if along[1:] else "n/a")
            self.ticks[self.position(setting)] = text

    def has_number(self, setting: Setting) -> bool:
        return number_on(self._axis, setting) not in (None, math.inf)

    def position(self, setting: Setting) -> float:
        if not self.has_number(setting):
            return self._apart[setting.key(self._along)]
        return self._scaled(number_on(self._axis, setting) or 0)

    def _scaled(self, number: float) -> float:
        return math.log10(number) if self.is_log else number


def _picture(
    analysis: Analysis, settings: Sequence[Setting], axis: str, measure: Measure, name: str
) -> drawing.Picture | None:
    results = {setting: measure.of(setting) for setting in settings}
    if not any(result.is_ranked for result in results.values()):
        return None
    along = _along(analysis, axis, settings)
    layout = Panels(analysis, settings, along)
    scale = _Scale(analysis, axis, along, layout.drawn)

    def draw_line(panel: Axes, line: list[Setting], style: Style) -> Line2D:
        line = sorted(line, key=scale.position)
        joined = [setting for setting in line if scale.has_number(setting)]
        for points in (*([setting] for setting in line if setting not in joined), joined):
            positions = [scale.position(setting) for setting in points]
            means, margins = _means(analysis, measure, [results[setting] for setting in points])
            panel.errorbar(
                positions, means, margins, fmt="none", color=style["color"], lw=0.7, capsize=1.5
            )
            (handle,) = panel.plot(positions, means, **style)
        return handle

    figure, panels = layout.draw(draw_line, analysis.names.title(axis), measure.label)
    _set_ticks(panels[0], scale.ticks)
    caption = _caption(analysis, axis, measure, [results[each] for each in layout.drawn], scale)
    return drawing.finish(name, parts.caption(caption, layout.note), figure)


def _caption(
    analysis: Analysis, axis: str, measure: Measure, drawn: Sequence[Result], scale: _Scale
) -> str:
    by_axis = analysis.names.axis(axis) + (" on a log scale" if scale.is_log else "")
    sentences = [f"{measure.description(analysis)}, by {by_axis}."]
    if any(len(result.by_seed) > 1 for result in drawn):
        spread = "the standard deviation" if analysis.config.spread == "std" else "a 95% t interval"
        sentences.append(f"A point is the mean over seeds, and its bar {spread}.")
    if not all(result.is_ranked for result in drawn):
        sentences.append("A setting with a run that diverged or fell short has no point.")
    if scale.companions:
        names = [analysis.names.axis(other) for other in scale.companions]
        sentences.append(f"Along it, the settings also differ in {parts.in_words(names, 'and')}.")
    if axis not in analysis.tuned_axes:
        sentences.append(parts.tuning_note(analysis))
    elif len(analysis.tuned_axes) > 1:
        sentences.append("The other tuned values are at their best.")
    return parts.caption(*sentences)


def _means(
    analysis: Analysis, measure: Measure, results: Sequence[Result]
) -> tuple[list[float], list[float]]:
    """Returns the points' heights and the half lengths of their bars. NaN leaves a gap."""
    means = []
    margins = []
    for result in results:
        value = result.with_spread(analysis.config.spread)
        means.append(value.mean * measure.metric.scale if result.is_ranked else math.nan)
        margins.append(value.margin * measure.metric.scale)
    return means, margins


def _set_ticks(panel: Axes, ticks: Mapping[float, str]) -> None:
    """Marks the values that were run, as many of them as have room."""
    positions = sorted(ticks)
    least_distance = (positions[-1] - positions[0]) / (_MAX_TICKS + 2)
    kept = positions[:1]
    for position in positions[1:]:
        if position - kept[-1] >= least_distance:
            kept.append(position)
    panel.xaxis.set_major_locator(ticker.FixedLocator(kept))
    panel.xaxis.set_major_formatter(ticker.FixedFormatter([ticks[each] for each in kept]))
