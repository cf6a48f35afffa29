import itertools

import numpy as np
import pandas as pd
import pytest

from fedsim.algorithms.config import ALGORITHMS
from fedsim.reporting import drawing
from fedsim.reporting.runs import ACCURACY
from fedsim.reporting.sections import client_scores, curves, trend
from tests.reporting.folders import analysis_of, write_grid, write_run


def look(line):
    return line.get_color(), line.get_marker(), line._unscaled_dash_pattern


def legend_of(figure):
    [legend] = figure.legends
    return {
        text.get_text(): look(handle)
        for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True)
    }


def test_panels_share_scales_and_an_algorithm_looks_the_same_throughout(tmp_path, figures):
    axes = {"algorithm": ["fedavg", "ditto", "moon"], "noise_multiplier": [0.5, 1.0, 2.0]}
    write_grid(tmp_path, axes, lambda algorithm, noise_multiplier: noise_multiplier / 4)
    with drawing.styled("column"):
        curves.section(analysis_of(tmp_path))
        trend.section(analysis_of(tmp_path))
    panels = figures["curves"].axes
    assert [panel.get_title() for panel in panels] == ["z = 0.5", "z = 1", "z = 2"]
    assert len({panel.get_ylim() for panel in panels}) == 1
    assert {figure.get_figwidth() for figure in figures.values()} == {3.25}
    looks = legend_of(figures["curves"])
    assert list(looks) == ["FedAvg", "Ditto", "MOON"] and legend_of(figures["trend"]) == looks
    assert [look(line) for line in panels[2].lines] == list(looks.values())

    curves.section(analysis_of(tmp_path, only="algorithm=moon,noise_multiplier=1"))
    assert look(figures["curves"].axes[0].lines[0]) == looks["MOON"]


def test_any_two_algorithms_can_be_told_apart_without_colour(tmp_path):
    write_grid(tmp_path, {"algorithm": ALGORITHMS}, lambda algorithm: 0.5)
    analysis = analysis_of(tmp_path)
    styles = analysis.styles.of(analysis.shown)
    assert len({(style["linestyle"], style["marker"]) for style in styles}) == len(ALGORITHMS)


def test_curves_go_against_all_bytes_so_far_and_against_epsilon(tmp_path, figures):
    for bits, up in ((8, 1e6), (32, 4e6)):
        columns = {"bytes/up": [None, up, up, up], "bytes/down": [None, *[1e6] * 3]}
        columns["privacy/epsilon"] = [None, 1, 1.5, 1.75]
        write_run(tmp_path, str(bits), [0.1, 0.2, None, 0.5], columns=columns, bits=bits)
    curves.section(analysis_of(tmp_path))
    assert [line.get_xydata().tolist() for line in figures["curves_by_bytes"].axes[0].lines] == [
        [[0, 10], [2, 20], [6, 50]],
        [[0, 10], [5, 20], [15, 50]],
    ]
    assert figures["curves_by_epsilon"].axes[0].lines[0].get_xydata().tolist() == [
        [1, 20],
        [1.75, 50],
    ]


def test_a_trend_joins_the_numbers_and_sets_no_attack_apart(tmp_path, figures):
    axes = {"attacker_fraction": [None, 0.1, 0.2, 0.4], "seed": [0, 1]}
    write_grid(
        tmp_path, axes, lambda attacker_fraction, seed: 0.8 - (attacker_fraction or 0) + seed / 10
    )
    trend.section(analysis_of(tmp_path))
    [panel] = figures["trend"].axes
    alone, joined = (line.get_xydata() for line in panel.lines if line.get_marker() == "o")
    assert joined == pytest.approx(np.array([[0.1, 75], [0.2, 65], [0.4, 45]]))
    assert alone[0, 0] < 0.1 and alone[0, 1] == pytest.approx(85)
    assert [tick.get_text() for tick in panel.get_xticklabels()] == ["none", "0.1", "0.2", "0.4"]
    bar = panel.collections[-1].get_segments()[0][:, 1]
    assert bar == pytest.approx([75 - 50**0.5, 75 + 50**0.5])


def test_a_trend_shows_each_value_of_a_tuned_axis_on_request(tmp_path, figures):
    axes = {"algorithm": ["fedavg", "moon"], "client_learning_rate": [0.01, 0.1]}
    write_grid(tmp_path, axes, lambda algorithm, client_learning_rate: client_learning_rate)
    assert trend.section(analysis_of(tmp_path)) is None
    trend.section(analysis_of(tmp_path, against="client_learning_rate"))
    assert figures["trend"].axes[0].lines[-1].get_xydata().tolist() == [[-2, 1], [-1, 10]]


def test_the_distribution_has_each_clients_mean_of_the_last_rounds_on_test_data(tmp_path, figures):
    for seed in (0, 1):
        write_run(tmp_path, str(seed), [0.1] * 4, seed=seed)
        assert client_scores.picture(analysis_of(tmp_path)) is None
        rows = [
            (round_num, client, split, (round_num + 2 * index + seed) / 10 * (split == "test"))
            for round_num, split in itertools.product(range(4), ["validation", "test"])
            for index, client in enumerate(["NA", "7", "007"])
        ]
        frame = pd.DataFrame(rows, columns=["round_num", "client", "split", ACCURACY[5:]])
        frame.to_csv(tmp_path / f"{seed}.by_client.csv.bz2", index=False)
    client_scores.picture(analysis_of(tmp_path, last_rounds=2))
    [panel] = figures["clients"].axes
    worst, whiskers = (line.get_ydata() for line in panel.lines)
    # The scores are 25, 35, 45, 55, 65 and 75.
    assert [*worst, *whiskers] == pytest.approx([25, 30, 50, 70])
    assert panel.patches[0].get_bbox().intervaly == pytest.approx([37.5, 62.5])
