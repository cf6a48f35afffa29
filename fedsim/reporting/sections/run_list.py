"""Every run, and what became of it."""

import collections
from collections.abc import Sequence

from fedsim.reporting import settings
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.runs import Run
from fedsim.reporting.sections import parts
from fedsim.reporting.statistics import estimate
from fedsim.reporting.tables import Cell, Table

_MAX_MESSAGE_LENGTH = 200


def section(analysis: Analysis) -> parts.Section:
    """Lists the runs, and warns of those that are unfinished, failed or damaged."""
    varying = settings.varying_hparams(analysis.runs)
    has_best_rounds = any(analysis.scoring.best_round(run) is not None for run in analysis.runs)
    rows = [_row(analysis, run, varying, has_best_rounds) for run in analysis.runs]
    caption = f"Each run, with its value {analysis.rounds_counted}."
    return parts.Section("Runs", [Table("runs", caption, rows)], warnings=_warnings(analysis.runs))


def overview(analysis: Analysis) -> str:
    """Returns the report's first line, which counts the runs and names axes and winners."""
    counts = collections.Counter(run.status for run in analysis.runs)
    statuses = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    text = f"Runs: {len(analysis.runs)} ({statuses}). Settings: {len(analysis.settings)}."
    if analysis.axes:
        text += f" Axes: {', '.join(analysis.axes)}."
    sweeps = [search for search in analysis.searches if search.is_sweep]
    return parts.caption(text, *(parts.sweep_winner(analysis, sweep) for sweep in sweeps))


def _warnings(runs: Sequence[Run]) -> list[str]:
    num_unfinished = sum(run.status in ("running", "unfinished", "interrupted") for run in runs)
    num_failed = sum(run.status in ("diverged", "crashed") for run in runs)
    warnings = []
    if num_unfinished:
        warnings.append(
            f"Runs not finished: {num_unfinished} of {len(runs)}. The figures may change."
        )
    if num_failed:
        warnings.append(f"Runs that diverged or crashed: {num_failed}. See runs.csv.")
    for run in runs:
        if run.status == "damaged":
            warnings.append(f"{run.name} is left out. {run.message}")
    return warnings


def _row(analysis: Analysis, run: Run, varying: Sequence[str], has_best_rounds: bool) -> list[Cell]:
    hparams = {name: run.hparams.get(name) for name in varying}
    row = [
        Cell("Run", run.name, {settings.RUN_NAME: run.name, **hparams}, is_number=False),
        Cell("Seed", "" if run.seed is None else str(run.seed), {"seed": run.seed}),
        Cell("Rounds", f"{run.last_round:,}", {"rounds": run.last_round}),
    ]
    if has_best_rounds:
        best_round = analysis.scoring.best_round(run)
        text = "" if best_round is None else f"{best_round:,}"
        row.append(Cell("Best round", text, {"best_round": best_round}))
    for metric in analysis.metrics:
        value = analysis.scoring.value(run, metric)
        row.append(Cell(metric.label, metric.text(estimate([value])), {metric.column: value}))
    row.append(parts.text_cell("Status", "status", run.status))
    row.append(Cell("Message", _shortened(run.message), {"message": run.message}, is_number=False))
    return row


def _shortened(message: str) -> str:
    if len(message) <= _MAX_MESSAGE_LENGTH:
        return message
    return message[:_MAX_MESSAGE_LENGTH] + "..."
