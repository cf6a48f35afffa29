"""Keeps the scores of global and of personal models from being compared unawares."""

from collections.abc import Sequence

from fedsim.metrics.columns import PERSONALIZED
from fedsim.reporting.runs import Run


def personal_column(column: str) -> str | None:
    """Returns the column that has the same score for clients' own models, if there can be one."""
    split, _, rest = column.partition("/")
    return f"{PERSONALIZED[split]}/{rest}" if split in PERSONALIZED else None


def has_both(run: Run, column: str) -> bool:
    """Whether a run scores personal models as well as the global model that the column is of."""
    personal = run.series(personal_column(column) or "")
    return len(personal) > 0 and not personal.equals(run.series(column))


def scored_personally(runs: Sequence[Run], column: str) -> list[str]:
    """Returns the algorithms whose column is of personal models, if others' is of a global one."""
    scored = [run for run in runs if len(run.series(column))]
    personal = personal_column(column) or ""
    without_global = [run for run in scored if run.series(personal).equals(run.series(column))]
    if len(without_global) == len(scored):
        return []
    return list(dict.fromkeys(run.algorithm for run in without_global))


def warnings(runs: Sequence[Run], column: str) -> list[str]:
    """Warns if the column is of a global model in some runs, and of personal ones in others."""
    algorithms = scored_personally(runs, column)
    if not algorithms:
        return []
    personal = personal_column(column)
    return [
        f"{column} scores each client's own model in the runs that have no global model "
        f"({', '.join(algorithms)}), and the global model in the others. To compare personal "
        f"models alone, use --metrics={personal}."
    ]
