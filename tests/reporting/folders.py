"""Writes runs as training does, with results that a test chooses."""

import csv
import itertools
import json

from fedsim.reporting.analysis import Analysis
from fedsim.reporting.config import ReportConfig
from fedsim.reporting.runs import ACCURACY
from fedsim.training.outputs.results import ResultsFile, to_csv

VALIDATION = "validation/sparse_categorical_accuracy"


def write_run(root, name, accuracy, *, status=None, columns=None, **hparams):
    """`accuracy` and each of `columns` has a value, or None, for each round from 0."""
    root.mkdir(exist_ok=True)
    fixed = {"experiment_name": name, "total_rounds": len(accuracy) - 1, "seed": 0}
    fixed |= {"config_digest": name, "results_file": name, "format_version": 1}
    (root / f"{name}.hparams.csv").write_bytes(to_csv([("", 0), *(fixed | hparams).items()]))
    columns = {"round_num": range(len(accuracy)), ACCURACY: accuracy} | (columns or {})
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if rows:
        ResultsFile(root / f"{name}.results.csv.bz2").replace(rows)
    if status:
        content = {"format_version": 1, "status": status, "message": f"it {status}"}
        (root / f"{name}.status.json").write_text(json.dumps(content))


def reaching(rounds):
    """A curve that first reaches 0.9 in that round."""
    return [0.1] * rounds + [0.9]


def analysis_of(root, **options):
    return Analysis(ReportConfig(root_output_dir=root, **options))


def records(table):
    return list(csv.DictReader(table.csv().decode().splitlines()))


def write_grid(root, axes, score, **shared):
    """Writes a run of one round for each combination. `score` takes its values by their names.

    It returns the test accuracy, or a pair of that and the validation accuracy.
    """
    for values in itertools.product(*axes.values()):
        own = dict(zip(axes, values, strict=True))
        result = score(**own)
        test, validation = result if isinstance(result, tuple) else (result, result)
        name = "-".join(map(str, values))
        write_run(root, name, [0.1, test], columns={VALIDATION: [0.1, validation]}, **shared | own)
