import itertools

import pytest

from fedsim.reporting.settings import group_linked_axes
from tests.reporting.folders import analysis_of, reaching, write_run


def labels(analysis, settings=None):
    if settings is None:
        settings = analysis.settings
    return [analysis.labels.for_csv(setting) for setting in settings]


def test_seeds_are_repeats_and_the_machine_is_no_axis(tmp_path):
    for seed, size in itertools.product(range(2), (-1, 50, 9)):
        machine = {"workers": seed + size, "corpus_digest": f"d{seed}"}
        write_run(tmp_path, f"{seed}{size}", [0.1], seed=seed, client_batch_size=size, **machine)
    analysis = analysis_of(tmp_path)
    assert labels(analysis) == ["B=9", "B=50", "B=∞"]
    assert [len(setting.runs) for setting in analysis.settings] == [2, 2, 2]


def test_an_option_may_be_absent_and_axes_may_move_together(tmp_path):
    write_run(tmp_path, "a", [0.1], algorithm="fedavg", x=1, y=1)
    for strength, x in itertools.product((0.1, 1.0), (1, 2)):
        own = {"proximal_strength": strength, "x": x, "y": x * x}
        write_run(tmp_path, f"p{strength}{x}", [0.1], algorithm="fedprox", **own)
    analysis = analysis_of(tmp_path)
    assert labels(analysis)[:2] == ["fedavg, x=1, y=1", "fedprox, x=1, y=1, proximal strength=0.1"]
    assert ["x", "y"] in group_linked_axes(analysis.axes, analysis.settings)


def test_a_value_that_the_algorithm_chose_is_an_axis_once_it_is_tuned(tmp_path):
    write_run(tmp_path, "a", [0.1], algorithm="fedadam", server_beta_2=0.99)
    write_run(tmp_path, "b", [0.1], algorithm="fedadam", server_beta_2=0.9)
    assert analysis_of(tmp_path).axes == ["server_beta_2"]


def test_runs_with_one_seed_are_never_pooled(tmp_path):
    for name, x, mode in (
        ("a", 1, "step"),
        ("b", 1, "accumulate"),
        ("c", 2, "step"),
        ("d", 2, "step"),
    ):
        write_run(tmp_path, name, [0.1], x=x, window_mode=mode)
    expected = ["x=1, window mode=accumulate", "x=1, window mode=step", "x=2, c", "x=2, d"]
    assert labels(analysis_of(tmp_path)) == expected


def test_an_ablation_is_labelled_by_what_changes(tmp_path):
    usual = dict.fromkeys("abcde", 1)
    for name in ("", *usual):
        write_run(tmp_path, f"run{name}", [0.1], **usual | ({name: 2} if name else {}))
    assert labels(analysis_of(tmp_path)) == ["usual values", "e=2", "d=2", "c=2", "b=2", "a=2"]


def test_close_values_get_the_digits_that_tell_them_apart(tmp_path):
    for value in (0.10001, 0.10002, 10**-0.5):
        write_run(tmp_path, str(value), [0.1], x=value)
    assert labels(analysis_of(tmp_path)) == ["x=0.10001", "x=0.10002", "x=0.31623"]


@pytest.mark.parametrize("status", ["diverged", "pruned", "running"])
def test_a_run_that_did_not_finish_cannot_win(tmp_path, status):
    write_run(tmp_path, "a", [0.1, 0.99], x=1, status=status)
    write_run(tmp_path, "b", [0.1, 0.5], x=2)
    analysis = analysis_of(tmp_path, best_of=["x"])
    assert labels(analysis, analysis.shown) == ["x=2"]


def test_a_lucky_seed_does_not_win_the_race(tmp_path):
    curves = {(1, 0): reaching(1), (1, 1): [0.1] * 9, (2, 0): reaching(5), (2, 1): reaching(7)}
    for (x, seed), curve in curves.items():
        write_run(tmp_path, f"{x}{seed}", curve, x=x, seed=seed, target_accuracy=0.9)
    analysis = analysis_of(tmp_path, best_of=["x"])
    assert labels(analysis, analysis.shown) == ["x=2"]


def test_validation_chooses_where_there_is_any(tmp_path):
    for x, test, validation in ((1, 0.9, 0.5), (2, 0.6, 0.7)):
        columns = {"validation/sparse_categorical_accuracy": [0.1, validation]}
        write_run(tmp_path, str(x), [0.1, test], x=x, columns=columns)
    analysis = analysis_of(tmp_path, best_of=["x"])
    assert analysis.setting_value(analysis.shown[0], analysis.metric).mean == 0.6


@pytest.mark.parametrize(("goal", "best"), [(None, "x=1"), ("max", "x=2")])
def test_a_regressions_clients_are_better_with_less(tmp_path, goal, best):
    for x in (1, 2):
        columns = {"eval/mean_absolute_error": [9, x], "eval/by_client/worst": [9, x]}
        write_run(tmp_path, str(x), [None, None], x=x, columns=columns)
    analysis = analysis_of(tmp_path, best_of=["x"], metrics=["eval/by_client/worst"], goal=goal)
    assert labels(analysis, analysis.shown) == [best]


@pytest.mark.parametrize(
    ("axis", "values", "best", "end"),
    [
        ("x", (0.1, 0.2, 0.3), 0.1, "lowest"),
        ("x", (0.1, 0.2, 0.3), 0.2, None),
        ("x", (0.1, 0.2, 0.3), 0.3, "highest"),
        ("x", (0.0, 0.2, 0.3), 0.0, None),
        ("x", ("a", "b", "c"), "a", None),
        ("client_batch_size", (-1, 10, 50), -1, None),
        ("client_batch_size", (-1, 10, 50), 10, "lowest"),
    ],
)
def test_an_edge_is_an_end_that_can_be_extended(tmp_path, axis, values, best, end):
    for value in values:
        write_run(tmp_path, f"r{value}", [0.1, 0.5 + 0.1 * (value == best)], **{axis: value})
    analysis = analysis_of(tmp_path)
    assert analysis.choose(analysis.settings).edge(axis) == end


@pytest.mark.parametrize("other, axes", [("pareto", ["client_profiles"]), ("lognormal", [])])
def test_other_devices_are_an_axis_even_if_an_algorithm_chose_them(other, axes, tmp_path):
    write_run(tmp_path, "a", [0.1], algorithm="fedavg", client_profiles=other)
    write_run(tmp_path, "b", [0.1], algorithm="fedbuff", client_profiles="lognormal")
    assert analysis_of(tmp_path).axes == ["algorithm", *axes]


def test_a_run_has_no_value_of_an_option_that_its_algorithm_ignores(tmp_path):
    for name, factor in (("a", 1.0), ("b", 1.3)):
        write_run(
            tmp_path, name, [0.1], algorithm="fedavg", client_profiles="pareto", overselect=factor
        )
    write_run(tmp_path, "c", [0.1], algorithm="fedbuff", client_profiles="pareto")
    assert analysis_of(tmp_path).settings[-1].values == {"algorithm": "fedbuff"}
