"""What a run's curve comes to, and how sure a mean over seeds is."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

_UPPER_QUANTILE = 0.975  # Of a two-sided 95% interval.


class Estimate(NamedTuple):
    """The mean of `n` values, with its 95% interval."""

    mean: float
    margin: float  # Half the width of Student's interval. It is NaN for a single value.
    n: int

    @property
    def low(self) -> float:
        return self.mean - self.margin

    @property
    def high(self) -> float:
        return self.mean + self.margin


def estimate(values: Iterable[float]) -> Estimate:
    """Returns the mean and its interval. NaN stands for a run without a value, and is skipped."""
    known = np.array([value for value in values if not math.isnan(value)], float)
    n = len(known)
    if n == 0:
        return Estimate(math.nan, math.nan, n)
    if n == 1:
        return Estimate(float(known[0]), math.nan, n)
    margin = special.stdtrit(n - 1, _UPPER_QUANTILE) * known.std(ddof=1) / math.sqrt(n)
    return Estimate(float(known.mean()), float(margin), n)


def p_value(differences: Sequence[float]) -> float:
    """Returns the p of a two-sided paired t-test, or NaN if the differences have no spread."""
    n = len(differences)
    if n < 2 or np.ptp(differences) == 0:
        return math.nan
    t = np.mean(differences) / np.std(differences, ddof=1) * math.sqrt(n)
    return float(2 * special.stdtr(n - 1, -abs(t)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusts p-values for making several comparisons (Holm, 1979). A NaN stays as it is."""
    tested = sorted((p, index) for index, p in enumerate(p_values) if not math.isnan(p))
    adjusted = list(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(tested):
        num_remaining = len(tested) - rank
        highest = max(highest, min(1.0, p * num_remaining))
        adjusted[index] = highest
    return adjusted


def last_of(curve: pd.Series, rounds: int) -> pd.Series:
    """Returns the values in the curve's last rounds, however few were evaluated.

    Round 0, which is the untrained model, counts only if it is alone.
    """
    if curve.empty:
        return curve
    last_round = curve.index[-1]
    earliest_round = min(1, last_round)
    first_round = max(last_round - rounds + 1, earliest_round)
    return curve.iloc[curve.index.searchsorted(first_round) :]


def mean_of_last(curve: pd.Series, rounds: int) -> float:
    """Returns the mean of those values, or NaN if the curve is empty."""
    values = last_of(curve, rounds).to_numpy()
    return float(values.mean()) if len(values) else math.nan


def first_reaching(curve: pd.Series, target: float, maximize: bool) -> float:
    """Returns the first round at or beyond the target, or NaN if there is none."""
    has_reached = curve >= target if maximize else curve <= target
    rounds = curve.index[has_reached]
    return float(rounds[0]) if len(rounds) else math.nan
