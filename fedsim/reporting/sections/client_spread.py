"""How evenly the model serves the clients."""

from collections.abc import Mapping
from typing import NamedTuple

from fedsim.metrics.columns import Column
from fedsim.reporting import drawing, metrics, styles
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.metrics import Metric
from fedsim.reporting.sections import client_scores, parts
from fedsim.reporting.tables import Table


class _Statistic(NamedTuple):
    """A summary of the clients' scores, and how it is shown."""

    heading: str
    marker: str
    colour: str


_MEAN = _Statistic("Mean client", "o", styles.COLOURS[0])
_WORST_TENTH = _Statistic("Worst tenth", "s", styles.COLOURS[1])
_WORST = _Statistic("Worst client", "X", styles.COLOURS[2])


def section(analysis: Analysis) -> parts.Section | None:
    """Shows the score of the mean client, the worst tenth and the worst client of each setting.

    If the runs have recorded every client's score, the figure is their whole distribution.
    """
    columns = _find_columns(analysis)
    if columns is None:
        return None
    metric_of = {
        statistic: metrics.describe(column, analysis.runs) for statistic, column in columns.items()
    }
    quantity, _, _ = metric_of[_MEAN].name.rpartition(",")  # As in "Test accuracy, mean client".
    if metric_of[_MEAN].percent:
        quantity += " (%)"
    description = parts.caption(
        f"{quantity} by client, {analysis.rounds_counted}.",
        "The worst tenth is the value that a tenth of the clients do worse than."
        if _WORST_TENTH in columns
        else "Clients on which it is undefined are left out.",
    )
    table = _table(analysis, metric_of, description)
    distribution = client_scores.picture(analysis)
    picture = distribution or _picture(analysis, metric_of, quantity, description)
    return parts.Section("Spread over clients", [table], [picture], for_paper=bool(distribution))


def _find_columns(analysis: Analysis) -> dict[_Statistic, str] | None:
    """Returns the columns of the first metric by client, or else those of the task's score.

    They are of that metric's split if possible, and otherwise of the test split.
    """
    first = Column.of(analysis.metric.column)
    worst = "min" if analysis.metric.maximize else "max"
    of_metric = {_MEAN: f"{first.monitor}/mean", _WORST: f"{first.monitor}/{worst}"}
    of_score = {_MEAN: "mean", _WORST_TENTH: "p10", _WORST: "worst"}
    for split in (first.split, "eval"):
        for endings in (of_metric, of_score):
            columns = {statistic: f"{split}/by_client/{end}" for statistic, end in endings.items()}
            if all(column in analysis.columns for column in columns.values()):
                return columns
    return None


def _table(analysis: Analysis, metric_of: Mapping[_Statistic, Metric], description: str) -> Table:
    rows = []
    for setting in analysis.shown:
        row = parts.setting_cells(analysis, setting)
        for statistic, metric in metric_of.items():
            value = analysis.setting_value(setting, metric)
            row.append(parts.estimate_cell(metric, value, statistic.heading))
        rows.append(row)
    caption = parts.caption(
        description, parts.interval_note(analysis), parts.settings_note(analysis)
    )
    return Table("clients", caption, rows)


def _picture(
    analysis: Analysis, metric_of: Mapping[_Statistic, Metric], quantity: str, description: str
) -> drawing.Picture:
    drawn = analysis.top(analysis.shown, drawing.MAX_ROWS)
    values = {
        statistic: [analysis.setting_value(each, metric).mean * metric.scale for each in drawn]
        for statistic, metric in metric_of.items()
    }
    figure, (panel,) = drawing.rows_figure([analysis.label(setting) for setting in drawn])
    rows = range(len(drawn))
    panel.hlines(rows, values[_WORST], values[_MEAN], color="0.6", linewidth=1)
    entries = {}
    for statistic in metric_of:
        (points,) = panel.plot(values[statistic], rows, statistic.marker, color=statistic.colour)
        entries[statistic.heading] = points
    panel.set_xlabel(quantity)
    drawing.legend(figure, entries)
    caption = parts.caption(
        description, parts.top_note(analysis, drawn), parts.settings_note(analysis)
    )
    return drawing.finish("clients", caption, figure)
