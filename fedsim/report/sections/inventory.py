"""Every run, and what became of it."""

import collections

from fedsim.report import parts, settings
from fedsim.report.runs import Run
from fedsim.report.statistics import estimate
from fedsim.report.study import Study
from fedsim.report.tables import Cell, Table

_LONGEST_MESSAGE = 200


def section(study: Study) -> parts.Section:
    varying = settings.varying(study.runs)
    rows = [_row(study, run, varying) for run in study.runs]
    caption = f"Each run, with the mean of its last {study.config.last_rounds} rounds."
    warnings = []
    if going := sum(run.status in ("running", "unfinished", "interrupted") for run in study.runs):
        warnings.append(f"Runs not finished: {going} of {len(study.runs)}. The figures may change.")
    if failed := sum(run.status in ("diverged", "crashed") for run in study.runs):
        warnings.append(f"Runs that diverged or crashed: {failed}. See runs.csv.")
    warnings += [
        f"{run.name} is left out. {run.message}" for run in study.runs if run.status == "damaged"
    ]
    return parts.Section("Runs", [Table("runs", caption, rows)], warnings=warnings)


def overview(study: Study) -> str:
    counts = collections.Counter(run.status for run in study.runs)
    statuses = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    text = f"Runs: {len(study.runs)} ({statuses}). Settings: {len(study.settings)}."
    return text + f" Axes: {', '.join(study.axes)}." * bool(study.axes)


def _row(study: Study, run: Run, varying: list[str]) -> list[Cell]:
    message = run.message[:_LONGEST_MESSAGE] + "..." * (len(run.message) > _LONGEST_MESSAGE)
    values = {name: run.hparams.get(name) for name in varying}
    scores = {metric: study.last(run, metric) for metric in study.metrics}
    return [
        Cell("Run", run.name, {settings.NAME: run.name} | values, False),
        Cell("Seed", "" if run.seed is None else str(run.seed), {"seed": run.seed}),
        Cell("Rounds", f"{run.last_round:,}", {"rounds": run.last_round}),
        *(Cell(m.label, m.text(estimate([v])), {m.column: v}) for m, v in scores.items()),
        Cell("Status", run.status, {"status": run.status}, False),
        Cell("Message", message, {"message": run.message}, False),
    ]
