import itertools

import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from fedsim.reporting.runs import ACCURACY
from fedsim.reporting.sections import (
    client_spread,
    comparison,
    curves,
    heat_map,
    participation,
    summary,
    target,
    windows,
)
from tests.reporting.folders import analysis_of, reaching, records, write_run

pytestmark = pytest.mark.usefixtures("figures")


def test_the_summary_averages_each_run_and_then_the_finished_seeds(tmp_path):
    for seed, last in enumerate((0.5, 0.6, 0.7)):
        write_run(tmp_path, str(seed), [0.1, 0.2, last - 0.1, last + 0.1], seed=seed)
    write_run(tmp_path, "going", [0.1, 0.2], seed=3, status="running")
    (table,) = summary.section(analysis_of(tmp_path, last_rounds=2), None, False).tables
    assert table.lines[1] == ("all seeds", "3", "3", "60.00 ± 24.84", "1 running")
    assert float(records(table)[0][f"{ACCURACY}/high"]) == pytest.approx(0.6 + 0.24841377)


def test_bytes_are_counted_up_to_the_target_and_a_miss_is_a_bound(tmp_path):
    sent = {"bytes/up": [None, 10**6, 2 * 10**6, 9 * 10**6], "bytes/down": [None, *[10**7] * 3]}
    write_run(tmp_path, "a", [0.1, 0.2, 0.9, 0.95], x=1, columns=sent)
    write_run(tmp_path, "b0", reaching(3), x=2, columns=sent)
    write_run(tmp_path, "b1", [0.1] * 8, x=2, seed=1)
    write_run(tmp_path, "c", [0.1], x=3, status="diverged")
    assert target.section(analysis_of(tmp_path, target=0.9), None).tables[0].lines[1:] == [
        ("1", "1/1", "2", "3.000", "20.00", ""),
        ("2", "1/2", "> 5", "", "", ""),
        ("3", "0/1", "diverged", "", "", "1 diverged"),
    ]


def test_a_mean_curve_ends_with_its_shortest_seed():
    panel = Figure().subplots()
    seeds = [pd.Series([0.0, 2.0]), pd.Series([2.0, 4.0, 9.0])]
    assert curves.draw(panel, seeds, {"color": "k"}).get_xydata().tolist() == [[0, 1], [1, 3]]
    band = panel.collections[0].get_paths()[0].vertices
    assert set(map(tuple, band)) == {(0, 0), (0, 2), (1, 2), (1, 4)}
    assert panel.lines[-1].get_xydata().tolist() == [[1, 4], [2, 9]]


def test_a_heat_map_puts_each_value_in_its_cell(tmp_path, figures):
    for a, b in itertools.product((2, 3), (10, 20, 30)):
        write_run(tmp_path, f"{a}{b}", [0.1, a / 10 + 0.05 * (b == 20)], a=a, b=b)
    heat_map.section(analysis_of(tmp_path))
    panel = figures["heat_map"].axes[0]
    assert panel.collections[0].get_array().ravel().tolist() == pytest.approx(
        [20, 25, 20, 30, 35, 30]
    )
    assert [tick.get_text() for tick in panel.get_xticklabels()] == ["10", "20", "30"]
    assert panel.patches[0].get_xy() == pytest.approx((1, 1), abs=0.1)


def test_a_comparison_pairs_by_seed_with_the_baseline_of_the_same_partition(tmp_path):
    scores = {"fedavg": {0: 0.1, 1: 0.3, 2: 0.5, 7: 0.2}, "fedprox": {2: 0.54, 1: 0.32, 0: 0.11}}
    for partition, algorithm in itertools.product(("iid", "shards"), scores):
        for seed, score in scores[algorithm].items():
            own = {"partition": partition, "algorithm": algorithm, "seed": seed}
            curve = [0.1, score + 0.3 * (partition == "iid")]
            write_run(tmp_path, f"{partition}{algorithm}{-seed}", curve, **own)
    rows = records(
        comparison.section(analysis_of(tmp_path, baseline=["algorithm=fedavg"])).tables[0]
    )
    assert [row["baseline"] for row in rows] == ["iid, fedavg", "shards, fedavg"]
    p = stats.ttest_rel([0.11, 0.32, 0.54], [0.1, 0.3, 0.5]).pvalue
    for row in rows:
        found = [float(row[name]) for name in ("pairs", "better", "difference", "p", "p_holm")]
        assert found == pytest.approx([3, 3, 0.07 / 3, p, 2 * p])


def test_the_spread_follows_the_split_of_the_metric(tmp_path):
    points = {"mean": 0.8, "p10": 0.5, "worst": 0.25}
    columns = {f"eval/by_client/{point}": [0, 1] for point in points}
    columns |= {f"personalized/by_client/{point}": [0, value] for point, value in points.items()}
    write_run(tmp_path, "a", [0.1, 0.2], columns=columns | {"personalized/loss": [2, 1]})
    (table,) = client_spread.section(analysis_of(tmp_path, metrics=["personalized/loss"])).tables
    assert table.lines[1] == ("a", "80.00", "50.00", "25.00")


def test_windows_are_drawn_as_they_were_and_dropped_clients_add_up(tmp_path, figures):
    columns = {"window/min_size": [None, 8, 4], "clients/dropped": [None, 2, 1]}
    write_run(tmp_path, "a", [0.1] * 3, columns=columns | {"clients/empty": [None, 0, 0]})
    (tmp_path / "a.clients.jsonl").write_text('{"client": "x", "event": "window_shrank"}\n' * 2)
    (table,) = windows.section(analysis_of(tmp_path)).tables
    assert table.lines[1] == ("x", "window shrank", "2", "1")
    drawn = [list(panel.lines[0].get_ydata()) for panel in figures["windows"].axes]
    assert drawn == [[8, 4], [2, 3]]


def test_a_long_table_is_printed_best_first_and_saved_whole(tmp_path):
    for x in range(43):
        write_run(tmp_path, str(x), [0.0, x / 100], x=x)
    (table,) = summary.section(analysis_of(tmp_path), None, False).tables
    printed = table.text().splitlines()
    assert (printed[2].split()[0], printed[-1]) == ("42", "and 3 more in summary.csv")
    assert len(records(table)) == 43


def test_with_a_clock_settings_are_ranked_and_compared_by_time(tmp_path, figures):
    for seed in (0, 1):
        slow = {"clock/seconds": [0, 100 + 20 * seed]}
        write_run(tmp_path, f"a{seed}", reaching(1), x=1, seed=seed, columns=slow)
        write_run(
            tmp_path, f"b{seed}", reaching(3), x=2, seed=seed, columns={"clock/seconds": range(4)}
        )
    write_run(tmp_path, "c", [0.1, 0.2, None], x=3, columns={"clock/seconds": [0, 7, 9]})
    analysis = analysis_of(tmp_path, target=0.9, baseline=["x=1"])
    assert analysis.choose(analysis.settings).best.values == {"x": 2}
    table = target.section(analysis, None).tables[0]
    assert [line[3] for line in table.lines[1:]] == ["110.0 ± 127.1", "3.000 ± 0.000", "> 7.000"]
    assert "-107.0" in comparison.section(analysis).tables[0].text()
    curves.section(analysis_of(tmp_path))
    mean_of_slow = figures["curves_by_time"].axes[0].lines[0]
    assert mean_of_slow.get_xydata().tolist() == [[0, 10], [100, 50]]


def test_participation_is_shared_out_by_speed_and_ties_are_pooled(tmp_path, figures):
    write_run(tmp_path, "a", [0.1, 0.2])
    clients = {"client": list("vwxyz"), "num_examples": 1, "seconds": [9, 1, 1, 3, 4]}
    clients |= {"selected": 4, "arrived": [0, 4, 2, 3, 1], "late": [4, 0, 0, 1, 3], "lost": 0}
    assert participation.section(analysis_of(tmp_path)) is None
    pd.DataFrame(clients).to_csv(tmp_path / "a.participation.csv.bz2", index=False)
    (table,) = participation.section(analysis_of(tmp_path)).tables
    assert table.lines[1] == ("a", "80.00", "4.000", "30.00", "0.00", "40.00", "0.00")
    drawn = figures["participation"].axes[0].lines[0].get_ydata()
    assert drawn == pytest.approx([1.5, 1.5, 1.5, 0.5, 0])
