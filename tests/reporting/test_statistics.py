import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fedsim.reporting import statistics


@given(st.integers(0, 10**6), st.integers(2, 30))
def test_intervals_and_paired_tests_agree_with_scipy(seed, n):
    a, b = np.random.default_rng(seed).normal(size=(2, n))
    mean, margin, count = statistics.estimate(a)
    expected = stats.t.interval(0.95, n - 1, loc=a.mean(), scale=stats.sem(a))
    assert (mean - margin, mean + margin, count) == pytest.approx((*expected, n))
    assert statistics.p_value(list(a - b)) == pytest.approx(stats.ttest_rel(a, b).pvalue)


def test_three_seeds_take_the_t_of_printed_tables():
    assert statistics.estimate([1, 2, 3, math.nan]) == pytest.approx((2, 4.303 / 3**0.5, 3), 1e-3)


def test_one_seed_or_no_spread_claims_no_certainty():
    assert math.isnan(statistics.estimate([1.0]).margin)
    assert math.isnan(statistics.p_value([1.0]))
    assert math.isnan(statistics.p_value([0.1, 0.1, 0.1]))


def test_holm_steps_down_and_skips_what_was_not_tested():
    adjusted = statistics.holm([0.01, 0.04, math.nan, 0.03, 0.005])
    assert adjusted == pytest.approx([0.03, 0.06, math.nan, 0.06, 0.02], nan_ok=True)


@pytest.mark.parametrize(("rounds", "mean"), [(1, 4), (5, 4), (6, 3), (100, 3)])
def test_the_last_rounds_are_rounds_and_leave_out_the_untrained_model(rounds, mean):
    assert statistics.mean_of_last(pd.Series({0: 100, 5: 2, 10: 4}), rounds) == mean


def test_the_target_is_reached_at_the_first_crossing():
    curve = pd.Series({0: 0.5, 2: 0.9, 4: 0.3, 6: 0.95})
    assert statistics.first_reaching(curve, 0.9, maximize=True) == 2
    assert statistics.first_reaching(curve, 0.4, maximize=False) == 4
    assert math.isnan(statistics.first_reaching(curve, 0.99, maximize=True))
