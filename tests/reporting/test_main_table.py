import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import fedsim
from fedsim.reporting import measures, tuning_warnings
from fedsim.reporting.sections import comparison, main_table, tuned_values
from tests.reporting.folders import (
    VALIDATION,
    analysis_of,
    reaching,
    records,
    write_grid,
    write_run,
)

ALPHA = "\N{GREEK SMALL LETTER ALPHA}"
SCORES = {"fedavg": [0.50, 0.52, 0.57], "fedprox": [0.61, 0.58, 0.67], "moon": [0.6, 0.63, 0.66]}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """On validation data the lower rate is the better, and on test data the higher."""

    def score(algorithm, dirichlet_alpha, client_learning_rate, seed):
        test = SCORES[algorithm][seed] + dirichlet_alpha / 100
        return (test, 0.9) if client_learning_rate == 0.1 else (0.99, 0.8)

    root = tmp_path_factory.mktemp("study")
    axes = {"algorithm": SCORES, "dirichlet_alpha": [0.1, 10.0], "client_learning_rate": [0.1, 0.3]}
    write_grid(root, axes | {"seed": range(3)}, score, partition="dirichlet")
    return root


def table_of(root, **options):
    return main_table.section(analysis_of(root, **options)).tables[0]


def test_two_axes_need_no_flag_and_a_cell_is_at_the_rate_that_validation_chose(study):
    table = table_of(study)
    assert table.lines[0] == ("Algorithm", f"{ALPHA} = 0.1", f"{ALPHA} = 10")
    assert table.lines[1] == ("FedAvg", "53.10 ± 3.61†", "63.00 ± 3.61†")
    assert [row[1].emphasis for row in table.body] == ["", "underlined", "bold"]
    rows = records(table)
    assert list(rows[0]) == ["algorithm", "dirichlet_alpha", "mean", "std", "seeds"]
    assert len(rows) == 6
    for row in rows:
        values = np.add(SCORES[row["algorithm"]], float(row["dirichlet_alpha"]) / 100)
        found = [float(row[name]) for name in ("mean", "std", "seeds")]
        assert found == pytest.approx([values.mean(), values.std(ddof=1), 3])
    chosen = records(tuned_values.section(analysis_of(study)).tables[0])
    assert [row["client_learning_rate"] for row in chosen] == ["0.1"] * 6


def test_the_rate_is_said_to_be_on_the_edge_and_alpha_is_not(study):
    [warning] = tuning_warnings.warnings(analysis_of(study))
    assert warning.startswith("The best client_learning_rate") and "lowest" in warning
    assert not tuning_warnings.warnings(analysis_of(study, only="client_learning_rate=0.1"))


def test_an_interval_is_students(study):
    table = table_of(study, spread="interval")
    values = np.add(SCORES["fedavg"], 0.001)
    low, high = stats.t.interval(0.95, 2, values.mean(), stats.sem(values))
    assert [float(records(table)[0][end]) for end in ("low", "high")] == pytest.approx([low, high])
    assert table.lines[1][1] == f"53.10 ± {50 * (high - low):.2f}†"


def test_a_side_takes_several_axes_and_a_rate_that_is_placed_is_not_tuned(study):
    table = table_of(study, rows="dirichlet_alpha,algorithm", columns="client_learning_rate")
    assert [line[:2] for line in table.lines[1:5]] == [
        ("0.1", "FedAvg"),
        ("", "FedProx"),
        ("", "MOON"),
        ("10", "FedAvg"),
    ]
    assert table.lines[1][2:] == ("53.10 ± 3.61", "99.00 ± 0.00")
    table = table_of(study, columns="dirichlet_alpha,client_learning_rate")
    assert [(span.text, span.length) for span in table.spans[1][1:]] == [
        (f"{ALPHA} = 0.1", 2),
        (f"{ALPHA} = 10", 2),
    ]


def test_settings_are_never_averaged_into_one_cell(study):
    with pytest.raises(fedsim.InputError, match="which differ in dirichlet_alpha"):
        analysis_of(study, rows="algorithm", columns="client_learning_rate")


def test_names_and_their_order_are_the_users_but_not_in_the_csv_file(study):
    rename = {"moon": "Ours (μ=1)", "dirichlet_alpha:1e1": "Mild", "algorithm": "Method"}
    table = table_of(study, rename=rename | {"accuracy": "Top-1 (%)"}, order="moon,10")
    assert table.lines[0] == ("Method", "Mild", f"{ALPHA} = 0.1")
    assert [line[0] for line in table.lines[1:]] == ["Ours (μ=1)", "FedAvg", "FedProx"]
    assert table.spans[0][1].text == "Top-1 (%)"
    assert list(records(table)[0].values())[:3] == ["moon", "10.0", "0.73"]


def test_metrics_stand_side_by_side_in_the_best_round_each_with_its_own_best(tmp_path):
    for name, validation, loss in (
        ("a", [0, 0.9, 0.5], [9, 3, 1]),
        ("b", [0, 0.5, 0.9], [9, 1, 4]),
    ):
        columns = {VALIDATION: validation, "eval/loss": loss}
        write_run(tmp_path, name, [0.1, 0.2, 0.3], columns=columns, x=name)
    table = table_of(tmp_path, metrics="accuracy,loss", run_value="best")
    assert table.lines[1:] == [("a", "20.00", "3.000"), ("b", "30.00", "4.000")]
    assert [[cell.emphasis for cell in row[1:]] for row in table.body] == [
        ["", "bold"],
        ["bold", ""],
    ]
    assert records(table)[1] == {
        "x": "a",
        "metric": "eval/loss",
        "mean": "3.0",
        "std": "",
        "seeds": "1",
    }
    assert "best round by validation accuracy" in table.caption and "more seeds" in table.caption


def test_a_mean_that_leaves_out_a_diverged_run_is_marked_and_cannot_be_best(tmp_path):
    write_grid(
        tmp_path, {"x": "abc", "seed": [0, 1]}, lambda x, seed: 0.5 + seed / 10, status="done"
    )
    write_run(tmp_path, "b-0", [0.1, 0.1], x="b", seed=0, status="diverged")
    for seed in (0, 1):
        write_run(tmp_path, f"c-{seed}", [0.1], x="c", seed=seed, status="diverged")
    assert [(row[1].text, row[1].emphasis) for row in table_of(tmp_path).body] == [
        ("55.00 ± 7.07", "bold"),
        ("60.00 (n = 1)‡", ""),
        ("diverged", ""),
    ]


def test_with_a_target_a_cell_holds_rounds_and_a_miss_is_a_bound(tmp_path):
    curves = {"a": [reaching(2), reaching(4)], "b": [reaching(1), [0.1] * 8]}
    for x, by_seed in curves.items():
        for seed, curve in enumerate(by_seed):
            write_run(tmp_path, f"{x}{seed}", curve, x=x, seed=seed, target_accuracy=0.9)
    table = table_of(tmp_path)
    assert table.lines == [("x", "Rounds to 90%"), ("a", "3.0 ± 1.4"), ("b", "> 4")]
    assert table.body[0][1].emphasis == "bold"


def test_a_parameter_stays_with_its_algorithm_and_iid_stands_beside_the_alphas(tmp_path):
    methods = [{"algorithm": "fedavg"}]
    methods += [{"algorithm": "fedprox", "proximal_strength": mu} for mu in (0.1, 1.0)]
    problems = [{"partition": "dirichlet", "dirichlet_alpha": alpha} for alpha in (0.1, 1.0)]
    for i, method in enumerate(methods):
        for j, problem in enumerate([*problems, {"partition": "iid"}]):
            write_run(tmp_path, f"{i}{j}", [0, i / 10 + j / 100], **method | problem)
    assert table_of(tmp_path).lines == [
        ("Algorithm", f"{ALPHA} = 0.1", f"{ALPHA} = 1", "IID"),
        ("FedAvg", "0.00", "1.00", "2.00"),
        ("FedProx, μ = 0.1", "10.00", "11.00", "12.00"),
        ("FedProx, μ = 1", "20.00", "21.00", "22.00"),
    ]


@given(st.integers(0, 10**6), st.integers(2, 6), st.booleans())
def test_the_marks_are_those_of_scipys_paired_test(seed, num_seeds, maximize):
    values = np.random.default_rng(seed).normal(size=(4, num_seeds)) + np.c_[0:4]
    results = [measures.Result(dict(enumerate(row)), is_ranked=True) for row in values]
    best = (np.argmax if maximize else np.argmin)(values.mean(axis=1))
    for index, standing in enumerate(measures.standings(results, maximize)):
        p = math.nan if index == best else stats.ttest_rel(values[index], values[best]).pvalue
        assert (standing.is_best, standing.is_tied) == (index == best, p >= 0.05)


@pytest.mark.usefixtures("figures")
@pytest.mark.parametrize(("seeds", "reason"), [(1, "fewer than two"), (2, "the same amount")])
def test_a_p_value_that_cannot_be_had_keeps_its_column_and_has_a_reason(tmp_path, seeds, reason):
    write_grid(tmp_path, {"x": [0.25, 0.5], "seed": range(seeds)}, lambda x, seed: x)
    (table,) = comparison.section(analysis_of(tmp_path)).tables
    assert [line[-1] for line in table.lines] == ["p", "n/a"] and reason in table.caption


def test_personal_models_are_chosen_on_their_own_validation_data(tmp_path):
    for x, test, validation in ((1, 0.9, 0.5), (2, 0.6, 0.7)):
        columns = {"personalized/auc": [0, test], "personalized_validation/auc": [0, validation]}
        write_run(tmp_path, str(x), [0.1, test], x=x, columns=columns)
    analysis = analysis_of(tmp_path, best_of="x", metrics="personalized/auc")
    assert analysis.shown[0].values == {"x": 2}
    assert "chosen on test data" in tuning_warnings.warnings(analysis_of(tmp_path, best_of="x"))[-1]
