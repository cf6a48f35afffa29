"""The coefficient of determination: the share of a target's variance that a model explains."""

import numpy as np

from fedsim.metrics.streaming import Scored, StreamingMetric, Tally


class R2(StreamingMetric):
    """Of several targets, it is the mean. Of a single example, it is undefined."""

    tasks = ("regression",)

    def start(self) -> Tally:
        return _Moments()


class _Moments:
    def __init__(self) -> None:
        self._count = 0
        self._origin = np.zeros(())
        self._sums = np.zeros((3, 1))  # Of each target: its values, squares and squared errors.

    def add(self, scored: Scored) -> None:
        if not self._count:  # Measured from one of them, large targets keep their variance.
            self._origin = scored.labels[0]
        targets = scored.labels - self._origin
        terms = np.array([targets, targets**2, (scored.outputs - scored.labels) ** 2])
        self._sums = self._sums + terms.sum(axis=1)
        self._count += len(targets)

    def result(self) -> float:
        if self._count < 2:
            return np.nan
        total, squares, errors = self._sums
        variation = squares - total**2 / self._count
        varies = variation > 0
        explained = 1 - errors / np.where(varies, variation, 1)
        # As in scikit-learn, a constant target scores 1 if it is met exactly, and otherwise 0.
        return np.where(varies, explained, errors == 0).mean()
