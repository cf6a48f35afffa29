"""Settings against a baseline, seed by seed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fedsim.base.errors import InputError
from fedsim.reporting import drawing, selection, statistics
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.metrics import Metric
from fedsim.reporting.run_files import HparamValue
from fedsim.reporting.sections import parts
from fedsim.reporting.settings import Setting, count_distinct
from fedsim.reporting.tables import Cell, Table

_TITLE = "Paired comparison"
_SMALLEST_P_SHOWN = 0.001
_NO_P = "n/a"


class _Comparison(NamedTuple):
    """One setting against its baseline."""

    candidate: Setting
    baseline: Setting
    differences: list[float]  # The candidate minus the baseline, for each seed that both have.


def section(analysis: Analysis) -> parts.Section | None:
    """Compares settings with --baseline. Without that flag, it compares exactly two settings."""
    comparisons = [
        _Comparison(candidate, baseline, _differences(analysis, candidate, baseline))
        for candidate, baseline in _pairs(analysis)
    ]
    if not any(comparison.differences for comparison in comparisons):
        if not analysis.config.baseline:
            return None
        warning = "Nothing is compared: no seed has a value in both --baseline and another setting."
        return parts.Section(_TITLE, warnings=[warning])

    if analysis.ranking_target:
        metric = analysis.ranking_target.duration
        quantity = f"{analysis.ranking_target.label}, for the seeds with which both got there"
    else:
        metric = analysis.metric
        quantity = f"{metric.label} {analysis.rounds_counted}"
    has_one_baseline = len({comparison.baseline for comparison in comparisons}) == 1
    baseline_name = analysis.label(comparisons[0].baseline) if has_one_baseline else "its baseline"
    description = f"{quantity}: each setting minus {baseline_name}, paired by seed."

    table_caption = parts.caption(
        description,
        parts.interval_note(analysis),
        "p is that of a two-sided paired t-test.",
        "Holm's p allows for the number of comparisons." if len(comparisons) > 1 else "",
        *_reasons_for_no_p(comparisons),
        parts.settings_note(analysis),
    )
    rows = _rows(analysis, metric, comparisons, has_one_baseline)
    picture = _picture(analysis, metric, comparisons, description)
    return parts.Section(
        _TITLE, [Table("comparison", table_caption, rows)], [picture], printed=True
    )


def _reasons_for_no_p(comparisons: Sequence[_Comparison]) -> list[str]:
    untested = [each for each in comparisons if math.isnan(statistics.p_value(each.differences))]
    reasons = []
    if any(len(each.differences) < 2 for each in untested):
        reasons.append(f"p is {_NO_P} with fewer than two shared seeds: add seeds to --axis=seed.")
    if any(len(each.differences) >= 2 for each in untested):
        reasons.append(f"p is {_NO_P} where every seed differs by just the same amount.")
    return reasons


def _pairs(analysis: Analysis) -> list[tuple[Setting, Setting]]:
    """Returns each candidate with its baseline."""
    config = analysis.config
    if not config.baseline:
        if len(analysis.shown) != 2:
            return []
        # --order only arranges what is shown, and does not decide which is the baseline.
        baseline, candidate = sorted(analysis.shown, key=lambda each: each.key(analysis.axes))
        return [(candidate, baseline)]
    baselines = _matching_settings(analysis, "baseline", config.baseline)
    candidates = analysis.shown
    if config.candidate:
        candidates = _matching_settings(analysis, "candidate", config.candidate)
    candidates = [setting for setting in candidates if setting not in baselines]
    if not candidates:
        raise InputError("--baseline leaves no other setting to compare. Narrow or remove it.")
    return [(candidate, _baseline_for(analysis, candidate, baselines)) for candidate in candidates]


def _matching_settings(analysis: Analysis, flag: str, terms: Sequence[str]) -> list[Setting]:
    """Returns the settings that the terms describe, at the best of the tuned values left open."""
    all_runs = [run for setting in analysis.settings for run in setting.runs]
    selected_runs = set(selection.select(flag, terms, all_runs))
    best_of_each_group = []
    for choice in analysis.choices:
        matching = [each for each in choice.settings if selected_runs.intersection(each.runs)]
        if matching:
            best_of_each_group.append(analysis.choose(matching).best)
    return best_of_each_group


def _baseline_for(analysis: Analysis, candidate: Setting, baselines: Sequence[Setting]) -> Setting:
    """Returns the baseline that agrees with the candidate wherever the baselines differ."""
    axes = [axis for axis in analysis.compared_axes if count_distinct(baselines, [axis]) > 1]
    for baseline in baselines:
        if baseline.key(axes) == candidate.key(axes):
            return baseline
    raise InputError(
        f"--baseline fits {len(baselines)} settings, and none is like "
        f"{analysis.label(candidate)}. Give it values for {', '.join(axes)} too, or narrow "
        "the comparison with --candidate."
    )


def _differences(analysis: Analysis, candidate: Setting, baseline: Setting) -> list[float]:
    baseline_values = _values_by_seed(analysis, baseline)
    differences = [
        value - baseline_values[seed]
        for seed, value in _values_by_seed(analysis, candidate).items()
        if seed in baseline_values
    ]
    return [difference for difference in differences if not math.isnan(difference)]


def _values_by_seed(analysis: Analysis, setting: Setting) -> dict[HparamValue, float]:
    if target := analysis.ranking_target:
        return {run.seed: target.duration_of(run) for run in setting.runs}
    finished = [run for run in setting.runs if run.finished]
    return {run.seed: analysis.scoring.value(run, analysis.metric) for run in finished}


def _rows(
    analysis: Analysis, metric: Metric, comparisons: Sequence[_Comparison], has_one_baseline: bool
) -> list[list[Cell]]:
    labels = analysis.labels
    p_values = [statistics.p_value(comparison.differences) for comparison in comparisons]
    rows = []
    for comparison, p, holm_p in zip(comparisons, p_values, statistics.holm(p_values), strict=True):
        # The caption names a baseline that all rows share.
        candidate, baseline, _ = comparison
        baseline_text = "" if has_one_baseline else analysis.label(baseline)
        row = [
            Cell(
                "Setting", analysis.label(candidate), {"setting": labels.for_csv(candidate)}, False
            ),
            Cell("Baseline", baseline_text, {"baseline": labels.for_csv(baseline)}, False),
            _wins_cell(metric, comparison.differences),
            _difference_cell(metric, comparison.differences),
            _p_cell("p", "p", p),
        ]
        if len(comparisons) > 1:
            row.append(_p_cell("Holm's p", "p_holm", holm_p))
        rows.append(row)
    return rows


def _wins_cell(metric: Metric, differences: Sequence[float]) -> Cell:
    sign = 1 if metric.maximize else -1
    wins = sum(sign * difference > 0 for difference in differences)
    num_pairs = len(differences)
    return Cell("Better in", f"{wins}/{num_pairs}", {"better": wins, "pairs": num_pairs})


def _difference_cell(metric: Metric, differences: Sequence[float]) -> Cell:
    value = statistics.estimate(differences)
    plus_sign = "+" if value.mean > 0 else ""
    data = {"difference": value.mean, "low": value.low, "high": value.high}
    return Cell("Difference", plus_sign + metric.text(value), data)


def _p_cell(heading: str, column: str, p: float) -> Cell:
    if math.isnan(p):
        text = _NO_P
    elif p < _SMALLEST_P_SHOWN:
        text = f"< {_SMALLEST_P_SHOWN}"
    else:
        text = f"{p:.3f}"
    return Cell(heading, text, {column: p})


def _picture(
    analysis: Analysis, metric: Metric, comparisons: Sequence[_Comparison], caption: str
) -> drawing.Picture:
    if len(comparisons) > drawing.MAX_ROWS:
        comparisons = comparisons[: drawing.MAX_ROWS]
        caption += f" The first {drawing.MAX_ROWS} are drawn."
    names = [analysis.label(comparison.candidate) for comparison in comparisons]
    figure, (panel,) = drawing.rows_figure(names)
    panel.axvline(0, color="0.3", linewidth=0.8)
    estimates = [statistics.estimate(comparison.differences) for comparison in comparisons]
    means = drawing.draw_estimates(panel, estimates, metric.scale)
    differences = []
    rows = []
    for row, comparison in enumerate(comparisons):
        for difference in comparison.differences:
            differences.append(difference * metric.scale)
            rows.append(row)
    seeds = panel.scatter(differences, rows, marker="|", color="0.2", lw=0.7, zorder=3)
    panel.set_xlabel(
        drawing.wrap_label(
            f"{metric.label}, minus the baseline's", 26 if drawing.is_narrow() else 60
        )
    )
    drawing.legend(figure, {"Mean and 95% interval": means, "Each seed": seeds})
    return drawing.finish("comparison", caption, figure)
