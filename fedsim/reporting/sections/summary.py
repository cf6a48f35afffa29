"""Each setting's final value of every metric, with its interval, its seeds and its rounds."""

from fedsim.metrics.columns import Column
from fedsim.reporting import drawing
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.reference import Reference
from fedsim.reporting.sections import parts
from fedsim.reporting.settings import Setting
from fedsim.reporting.tables import Cell, Table

_MAX_PANELS = 2


def section(analysis: Analysis, reference: Reference | None, has_main_table: bool) -> parts.Section:
    """Shows each setting's final value of each metric, beside any published figure."""
    description = f"Each run counts with its value {analysis.rounds_counted}."
    pictures = []
    if len(analysis.shown) > 1 and not analysis.ranking_target:
        pictures.append(_picture(analysis, description))
    # The terminal shows this table only if it has figures that those before it lack.
    has_further_metrics = len(analysis.metrics) > 1 and not (
        has_main_table and analysis.config.metrics
    )
    is_only_table = not has_main_table and not analysis.ranking_target
    printed = is_only_table or has_further_metrics or reference is not None
    tables = _tables(analysis, reference, description)
    return parts.Section("Each setting", tables, pictures, _warnings(analysis), printed)


def _warnings(analysis: Analysis) -> list[str]:
    metric = analysis.metric
    warnings = []
    if metric.is_goal_assumed:
        warnings.append(
            f"The name {metric.column} does not tell which end is good, so higher is assumed to be "
            "better. Pass --goal=max or --goal=min."
        )
    if "loss" in analysis.axes and Column.of(metric.column).metric == "loss":
        warnings.append(
            f"The settings differ in --loss, so their {metric.column} cannot be compared. Choose "
            "another of --metrics."
        )
    return warnings


def _tables(analysis: Analysis, reference: Reference | None, description: str) -> list[Table]:
    caption = parts.caption(description, parts.interval_note(analysis))
    if any(run.hparams.get("target_accuracy") for run in analysis.runs):
        caption += " Runs stop at their target accuracy, so their last rounds differ."
    elif any(run.hparams.get("target_value") is not None for run in analysis.runs):
        caption += " Runs stop at their target, so their last rounds differ."
    return parts.setting_tables(
        analysis, "summary", caption, lambda setting: _value_cells(analysis, setting, reference)
    )


def _value_cells(analysis: Analysis, setting: Setting, reference: Reference | None) -> list[Cell]:
    first_metric_cell, *other_metric_cells = (
        parts.estimate_cell(metric, analysis.setting_value(setting, metric))
        for metric in analysis.metrics
    )
    num_seeds = analysis.setting_value(setting, analysis.metric).n
    return [
        Cell("Seeds", str(num_seeds), {"seeds": num_seeds}),
        _rounds_cell(setting),
        first_metric_cell,
        *parts.reference_cells(reference, setting, analysis.metric.scale),
        *other_metric_cells,
        parts.status_cell(setting),
    ]


def _rounds_cell(setting: Setting) -> Cell:
    lengths = [run.last_round for run in setting.averaged_runs or setting.runs]
    fewest = min(lengths)
    most = max(lengths)
    text = f"{fewest:,} to {most:,}" if most > fewest else f"{fewest:,}"
    return Cell("Rounds", text, {"fewest_rounds": fewest, "most_rounds": most})


def _picture(analysis: Analysis, description: str) -> drawing.Picture:
    drawn = analysis.top(analysis.shown, drawing.MAX_ROWS)
    names = []
    for setting in drawn:
        label = analysis.label(setting)
        unfinished = parts.status_cell(setting).text
        names.append(f"{label} ({unfinished})" if unfinished else label)
    metrics = analysis.metrics[: 1 if drawing.is_narrow() else _MAX_PANELS]
    figure, panels = drawing.rows_figure(names, len(metrics))
    for panel, metric in zip(panels, metrics, strict=True):
        values = [analysis.setting_value(setting, metric) for setting in drawn]
        drawing.draw_estimates(panel, values, metric.scale)
        panel.set_xlabel(drawing.wrap_label(metric.label, 34))
    caption = parts.caption(
        description,
        parts.interval_note(analysis, "A bar"),
        parts.settings_note(analysis),
        parts.top_note(analysis, drawn),
    )
    return drawing.finish("summary", caption, figure)
