"""Reports on any metric, on runs that stop early, and on runs of several releases."""

import pytest

import fedsim
from fedsim.reporting import metrics
from fedsim.reporting.runs import read_runs
from tests.reporting.folders import analysis_of, write_run


@pytest.mark.parametrize(
    ("column", "name", "goal"),
    [
        ("eval/auc", "Test AUC", "max"),
        ("validation/f1", "Validation F1", "max"),
        ("eval/binary_accuracy", "Test accuracy", "max"),
        ("eval/brier_score", "Test brier score", "min"),
        ("eval/loss_ratio/r2", "Test R² of loss_ratio", "max"),
        ("eval/by_client/age/rmse/max", "Test RMSE of age, highest client", "min"),
        ("eval/by_client/auc/min", "Test AUC, lowest client", "max"),
        ("eval/loss_ratio/mine", "Test mine of loss_ratio", None),
        ("bytes/up", "bytes/up", "min"),
        ("valloss", "valloss", "min"),
        ("accuracy/test", "accuracy/test", "max"),
        ("update/norm", "update/norm", None),
    ],
)
def test_a_columns_name_tells_how_it_reads_and_which_end_is_good(tmp_path, column, name, goal):
    write_run(tmp_path, "a", [0.5], columns={column: [0.5]})
    metric = metrics.describe(column, read_runs(tmp_path))
    assert (metric.name, metric.maximize, metric.is_goal_assumed) == (name, goal != "min", not goal)


def test_several_targets_are_ranked_by_their_loss_and_shown_each(tmp_path):
    names = ["eval/loss", "eval/age/loss", "eval/age/mean_absolute_error", "eval/by_client/worst"]
    # No client has both classes, so none has an AUC of its own.
    chosen = {"eval/sex/auc": [0.5], "eval/by_client/sex/auc/mean": [float("nan")]}
    write_run(tmp_path, "a", [None], columns={name: [0.5] for name in names} | chosen)
    found = [metric.name for metric in analysis_of(tmp_path).metrics]
    assert found == ["Test loss", "Test mean absolute error of age", "Test AUC of sex"]
    assert not analysis_of(tmp_path, metrics="eval/by_client/worst").metric.maximize


def test_the_runs_own_target_value_counts_rounds_in_the_direction_of_its_goal(tmp_path):
    for name, target in (("a", 0.3), ("b", 0.2)):
        hparams = {"monitor": "mine", "monitor_goal": "min", "target_value": target}
        write_run(tmp_path, name, [0.5] * 3, columns={"eval/mine": [0.9, 0.3, 0.1]}, **hparams)
    analysis = analysis_of(tmp_path)
    assert [analysis.ranking_target.round_of(run) for run in analysis.runs] == [1, 1]


def test_a_run_that_stops_early_counts_in_its_best_round_and_text_stays_text(tmp_path):
    by_client = {f"eval/by_client/mine/{end}": [0.4] * 4 for end in ("mean", "min", "max")}
    for text, losses in (("<script>", [3, 1, 2, 2]), ("plain", [3, 2, 1, 1])):
        columns = {"validation/loss": losses, "eval/mine": [0.1, 0.2, 0.3, 0.4]} | by_client
        hparams = {"early_stopping_rounds": 2, "total_rounds": 50, "model_arg.text": text}
        write_run(tmp_path, text.strip("<>"), [0.5] * 4, status="done", columns=columns, **hparams)
    report = fedsim.report(tmp_path, metric="mine")
    summary = report.tables["summary"].set_index("model_arg.text")
    assert dict(summary["eval/mine"]) == {"<script>": 0.2, "plain": 0.3}
    assert "eval/by_client/mine/min" in report.tables["clients"]
    assert "best round" in str(report) and "higher is assumed" in " ".join(report.warnings)
    assert "not finished" not in str(report).lower() and report.page.exists()
    assert "&lt;script&gt;" in report._repr_html_() and "<script" not in report._repr_html_()
    with pytest.raises(fedsim.InputError, match='Did you mean "last_rounds"'):
        fedsim.report(tmp_path, last_round=1)


def settings_of(root):
    return sorted(sorted(run.name for run in each.runs) for each in analysis_of(root).settings)


def test_an_option_that_a_run_does_not_record_has_its_default(tmp_path):
    shared = {"partition": "dirichlet", "model": "m.py:build"}
    newer = shared | {"dirichlet_over": "classes", "loss": None, "record_clients": False}
    write_run(tmp_path, "old", [0.5], seed=0, **shared)
    write_run(tmp_path, "new", [0.5], seed=1, **newer | {"record_clients": True})
    assert settings_of(tmp_path) == [["new", "old"]]
    changes = {"dirichlet_over": "clients", "loss": "focal", "model_arg.units": 8}
    for name, value in changes.items():
        write_run(tmp_path, name, [0.5], seed=2, **newer | {name: value})
    assert settings_of(tmp_path) == [*([name] for name in changes), ["new", "old"]]


@pytest.mark.usefixtures("figures")
def test_global_and_personal_scores_are_both_shown_and_not_mixed_unawares(tmp_path):
    column = "personalized/sparse_categorical_accuracy"
    write_run(tmp_path, "a", [0.1, 0.5], algorithm="fedper", columns={column: [0.1, 0.5]})
    assert [metric.name for metric in analysis_of(tmp_path).metrics] == ["Test accuracy"]
    assert not fedsim.report(tmp_path).warnings
    write_run(tmp_path, "b", [0.1, 0.4], algorithm="ditto", columns={column: [0.1, 0.6]})
    assert analysis_of(tmp_path).metrics[1].name == "Personalized test accuracy"
    report = fedsim.report(tmp_path)
    assert "With FedPer, each client is scored" in (report.folder / "table.tex").read_text()
    [warning] = report.warnings
    assert "no global model (fedper)" in warning and f"--metrics={column}" in warning


def test_an_attacks_success_is_shown_beside_the_accuracy(tmp_path):
    write_run(tmp_path, "a", [0.5], columns={"eval/attack_success_rate": [0.9]})
    assert analysis_of(tmp_path).metrics[1].label == "Test attack success rate (%)"
