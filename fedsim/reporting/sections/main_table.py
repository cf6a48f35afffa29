"""A paper's main table: some axes down the rows, others across, and the best of each in bold."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from fedsim.reporting import measures, personal_scores, tuning_warnings
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.measures import Measure, Result, Standing
from fedsim.reporting.sections import parts, target
from fedsim.reporting.sections.crossing import Crossing
from fedsim.reporting.settings import Setting
from fedsim.reporting.tables import Cell, Emphasis, Table

_UNRANKED_MARK = "‡"


class _Entry(NamedTuple):
    """What a cell holds."""

    setting: Setting
    measure: Measure
    result: Result
    standing: Standing


def section(analysis: Analysis) -> parts.Section | None:
    """Makes the table, unless there is nothing to compare or the rows would be a sweep's trials."""
    axes = analysis.arrangement.axes
    is_of_trials = analysis.searched_axes & set(axes) and not analysis.config.placed_axes
    if not axes or is_of_trials:
        return None
    crossing = Crossing(analysis)
    chosen = measures.chosen(analysis)
    places = [(column, measure) for column in crossing.columns for measure in chosen]
    by_column = [_entries(crossing, column, measure) for column, measure in places]
    by_row = list(zip(*by_column, strict=True))
    entries = [entry for row in by_row for entry in row if entry]
    usual_seeds = _usual_number_of_seeds(entries)

    rows = []
    for row, row_entries in zip(crossing.rows, by_row, strict=True):
        cells = crossing.row_headings(row)
        for (column, measure), entry in zip(places, row_entries, strict=True):
            text = _text(analysis, entry, usual_seeds) if entry else ""
            cell = Cell(measure.label, text, {}, emphasis=_emphasis(entry, usual_seeds))
            cells.append(crossing.headed(cell, column, is_one_of_several=len(chosen) > 1))
        rows.append(cells)
    records = [_record(analysis, entry, names_metric=len(chosen) > 1) for entry in entries]
    table = Table("table", _caption(analysis, chosen, entries, usual_seeds), rows, records)
    return parts.Section("Results", [table], printed=True, for_paper=True)


def _entries(crossing: Crossing, column: Setting, measure: Measure) -> list[_Entry | None]:
    """Returns a column's entries from the top down, with None where a setting was not run."""
    settings = [crossing.at(row, column) for row in crossing.rows]
    results = {setting: measure.of(setting) for setting in settings if setting}
    standings = measures.standings(list(results.values()), measure.metric.maximize)
    entries = {
        setting: _Entry(setting, measure, results[setting], standing)
        for setting, standing in zip(results, standings, strict=True)
    }
    return [entries[setting] if setting else None for setting in settings]


def _usual_number_of_seeds(entries: Sequence[_Entry]) -> int:
    counts = collections.Counter(len(entry.result.by_seed) for entry in entries)
    del counts[0]
    return max(counts, key=lambda number: (counts[number], number), default=0)


def _text(analysis: Analysis, entry: _Entry, usual_seeds: int) -> str:
    setting, measure, result, _ = entry
    if not result.by_seed and measure.target:
        write = target.seconds_text if measure.target.is_timed else target.rounds_text
        return write(measure.target, setting)
    if not result.by_seed:
        return next((run.status for run in setting.runs if not run.finished), "")
    text = measure.metric.text(result.with_spread(analysis.config.spread))
    if len(result.by_seed) != usual_seeds:
        text += f" (n = {len(result.by_seed)})"
    if not result.is_ranked:
        text += _UNRANKED_MARK
    if tuning_warnings.axes_on_edge(analysis, setting):
        text += parts.EDGE_MARK
    return text


def _emphasis(entry: _Entry | None, usual_seeds: int) -> Emphasis:
    if entry is None:
        return ""
    if entry.standing.is_best:
        return "bold"
    # Among tested cells, one without a line would seem to be significantly worse.
    is_in_doubt = entry.standing.is_untested and usual_seeds > 1
    return "underlined" if entry.standing.is_tied or is_in_doubt else ""


def _record(analysis: Analysis, entry: _Entry, names_metric: bool) -> dict[str, object]:
    """Returns a cell as a row of the CSV file."""
    record: dict[str, object] = {
        axis: entry.setting.values.get(axis) for axis in analysis.arrangement.axes
    }
    if names_metric:
        record["metric"] = entry.measure.metric.column
    value = entry.result.estimate
    record |= {"mean": value.mean, "std": entry.result.std, "seeds": value.n}
    if analysis.config.spread == "interval":
        record |= {"low": value.low, "high": value.high}
    return record


def _caption(
    analysis: Analysis, chosen: Sequence[Measure], entries: Sequence[_Entry], usual_seeds: int
) -> str:
    first, *others = chosen
    what = first.description(analysis)
    if others:
        names = [measure.metric.in_sentence for measure in others]
        if first.target:
            what += f", and {parts.in_words(names, 'and')} {analysis.rounds_counted}"
        else:
            what = f"{parts.in_words([first.metric.name, *names], 'and')} {analysis.rounds_counted}"
    counts = {len(entry.result.by_seed) for entry in entries} - {0}
    seeds = "with one seed"
    if counts - {1}:
        spread = "standard deviation" if analysis.config.spread == "std" else "95% t interval"
        noun = "seeds" if usual_seeds > 1 else "seed"
        seeds = f"as the mean ± {spread} over {usual_seeds} {noun}"
    if len(counts) > 1:
        seeds += ", or over n where that is given"

    known = [entry for entry in entries if entry.result.by_seed]
    has_bound = any(entry.measure.target and not entry.result.by_seed for entry in entries)
    return parts.caption(
        f"{what}, {seeds}." if counts else f"{what}.",
        *_unlike_runs_notes(analysis, first),
        parts.tuning_note(analysis),
        _emphasis_note(entries, usual_seeds),
        parts.only_if(
            has_bound, "With >, a run has not reached the target, and the figure is a lower bound."
        ),
        parts.only_if(
            any(not entry.result.is_ranked for entry in known),
            f"With {_UNRANKED_MARK}, some runs diverged or none has finished, and the mean is not "
            "ranked.",
        ),
        parts.edge_note(analysis),
    )


def _unlike_runs_notes(analysis: Analysis, measure: Measure) -> list[str]:
    """Says in what the cells' runs are not alike, beyond the table's axes."""
    runs = [run for setting in analysis.shown for run in setting.runs if run.finished]
    notes = []
    lengths = sorted({run.last_round for run in runs if run.best_round is None})
    if len(lengths) > 1 and not measure.target:
        notes.append(f"The runs last from {lengths[0]:,} to {lengths[-1]:,} rounds.")
    if algorithms := personal_scores.scored_personally(runs, analysis.metric.column):
        names = [analysis.names.value("algorithm", algorithm) for algorithm in algorithms]
        notes.append(
            f"With {parts.in_words(names, 'and')}, each client is scored with its own model, and "
            "otherwise with the global one."
        )
    return notes


def _emphasis_note(entries: Sequence[_Entry], usual_seeds: int) -> str:
    if not any(entry.standing.is_best for entry in entries):
        return ""
    note = "The best of each column is bold"
    if usual_seeds < 2:
        return f"{note}; testing whether it is significantly so needs more seeds."
    note += (
        ", and any that are not significantly worse are underlined (two-sided t-test, paired by "
        f"seed, p ≥ {measures.SIGNIFICANCE})"
    )
    if any(entry.standing.is_untested for entry in entries):
        note += ", as are those that share too few seeds with it for a test"
    return f"{note}."
