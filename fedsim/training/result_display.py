"""How a notebook shows a `RunResult`."""

import collections
import html
from pathlib import Path

import pandas as pd

from fedsim.base import notebook
from fedsim.metrics.columns import Column
from fedsim.training.outputs import results


def as_html(results_file: Path) -> str:
    """Returns the last round's scores, with a row for each split and a column for each metric."""
    row = results.last_row(results_file)
    by_split: dict[str, dict[str, float]] = collections.defaultdict(dict)
    for name, value in row.items():
        column = Column.of(name)
        if column.is_pooled_metric:
            by_split[column.split][column.monitor] = float(value)
    table = pd.DataFrame.from_dict(by_split, orient="index")
    return (
        f'<div class="{notebook.NO_MATHS}">'
        f"<p>Round {row.get('round_num', '?')} of <code>{html.escape(str(results_file))}</code></p>"
        f"{table.to_html(na_rep='', float_format='{:.4f}'.format)}</div>"
    )
