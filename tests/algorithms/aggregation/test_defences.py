"""Multi-Krum and the geometric median, against their papers."""

import types

import numpy as np
import pytest
import scipy.optimize
import tensorflow as tf

from fedsim import InputError
from fedsim.algorithms.aggregation.geometric_median import GeometricMedian
from fedsim.algorithms.aggregation.krum import MultiKrum
from tests.algorithms.aggregation.test_aggregation import one_round
from tests.support import assert_close, config_of

SETUP = types.SimpleNamespace(config=config_of(aggregator="multi_krum"), clients_per_round=12)


def rows_of(count):
    return np.random.default_rng(count).normal(size=(count, 7)).astype(np.float32)


def multi_krum(rows, num_attackers, num_selected):
    nearest = max(1, len(rows) - num_attackers - 2)
    scores = [np.sort(((rows - row) ** 2).sum(1))[1 : 1 + nearest].sum() for row in rows]
    return rows[np.argsort(scores)[:num_selected]].mean(0)


def weiszfeld(rows, iterations):
    estimate = rows.mean(0)
    for _ in range(iterations):
        weights = 1 / np.maximum(1e-6, np.linalg.norm(rows - estimate, axis=1))
        estimate = np.average(rows, 0, weights)
    return estimate


@pytest.mark.parametrize(
    "count, num_selected", [(1, None), (2, None), (5, None), (12, None), (12, 3), (4, 9)]
)
def test_multi_krum_averages_the_updates_with_the_best_scores(count, num_selected):
    rows = rows_of(count)
    expected = multi_krum(rows, count // 5, num_selected or count - count // 5)
    assert_close(MultiKrum(SETUP, num_selected).combine(tf.constant(rows), None), expected)


@pytest.mark.parametrize("outlier", [1, 1e12])
def test_the_geometric_median_has_the_least_sum_of_distances(outlier):
    rows = rows_of(9)
    rows[:3] *= outlier

    def gradient(point):
        return ((point - rows) / np.linalg.norm(point - rows, axis=1)[:, None]).sum(0)

    expected = scipy.optimize.root(gradient, np.zeros(7))
    assert expected.success
    assert_close(GeometricMedian(SETUP).combine(tf.constant(rows), None), expected.x, 1e-5)


@pytest.mark.parametrize("copies, others", [(1, 0), (3, 0), (4, 3)])
def test_the_geometric_median_of_a_majority_of_copies_is_the_copy(copies, others):
    rows = rows_of(4)[[0] * copies + [1, 2, 3][:others]]
    assert_close(GeometricMedian(SETUP).combine(tf.constant(rows), None), rows[0], 1e-5)


def test_an_aggregator_gets_its_arguments_in_a_round():
    step, changes, _ = one_round(aggregator="geometric_median", aggregator_arg={"iterations": 2})
    assert_close(step, weiszfeld(changes, 2))
    assert not np.allclose(step, weiszfeld(changes, 3), atol=1e-4)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"aggregator": "multi_krum", "aggregator_arg": "num_selected=6"}, "from 1 to 5"),
        ({"aggregator": "geometric_median", "aggregator_arg": "iterations=0"}, "from 1 to"),
        ({"aggregator": "geometric_median", "robust_fraction": 0.1}, "would be ignored"),
        ({"aggregator": "median", "aggregator_arg": "iterations=3"}, "It takes none"),
        ({"aggregator_arg": "iterations=3"}, "would be ignored"),
    ],
)
def test_what_an_aggregator_cannot_use_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        one_round(**options)
