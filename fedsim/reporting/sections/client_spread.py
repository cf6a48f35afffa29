"""How evenly the model serves the clients."""

from collections.abc import Mapping
from typing import NamedTuple

from fedsim.reporting import drawing, metrics
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.metrics import Metric
from fedsim.reporting.sections import parts
from fedsim.reporting.tables import Table


class _Statistic(NamedTuple):
    """A summary of the clients' scores, and how it is shown."""

    suffix: str  # Of its column, SPLIT/by_client/SUFFIX.
    heading: str
    marker: str
    colour: str

    def column(self, split: str) -> str:
        return f"{split}/by_client/{self.suffix}"


_MEAN = _Statistic("mean", "Mean client", "o", drawing.COLOURS[0])
_WORST_TENTH = _Statistic("p10", "Worst tenth", "s", drawing.COLOURS[1])
_WORST = _Statistic("worst", "Worst client", "X", drawing.COLOURS[2])
_STATISTICS = (_MEAN, _WORST_TENTH, _WORST)


def section(analysis: Analysis) -> parts.Section | None:
    """Shows the score of the mean client, the worst tenth and the worst client of each setting."""
    split = _find_split(analysis)
    if split is None:
        return None
    metric_of = {
        statistic: metrics.describe(statistic.column(split), analysis.runs)
        for statistic in _STATISTICS
    }
    quantity, _, _ = metric_of[_MEAN].name.partition(",")  # As in "Test accuracy, mean client".
    if metric_of[_MEAN].percent:
        quantity += " (%)"
    description = (
        f"{quantity} by client, over the last {analysis.config.last_rounds} rounds. "
        "The worst tenth is the value that a tenth of the clients do worse than."
    )
    table = _table(analysis, metric_of, description)
    picture = _picture(analysis, metric_of, quantity, description)
    return parts.Section("Spread over clients", [table], [picture])


def _find_split(analysis: Analysis) -> str | None:
    """Returns the split of the first metric if it has scores by client, or else the test split."""
    metric_split, _, _ = analysis.metric.column.partition("/")
    for split in (metric_split, "eval"):
        if all(statistic.column(split) in analysis.columns for statistic in _STATISTICS):
            return split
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
    figure, (panel,) = drawing.rows_figure([analysis.labels.of(setting) for setting in drawn])
    rows = range(len(drawn))
    panel.hlines(rows, values[_WORST], values[_MEAN], color="0.6", linewidth=1)
    entries = {}
    for statistic in _STATISTICS:
        (points,) = panel.plot(values[statistic], rows, statistic.marker, color=statistic.colour)
        entries[statistic.heading] = points
    panel.set_xlabel(quantity)
    drawing.legend(figure, entries)
    caption = parts.caption(
        description, parts.top_note(analysis, drawn), parts.settings_note(analysis)
    )
    return drawing.finish("clients", caption, figure)
