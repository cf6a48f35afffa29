"""Finds which values a model can return, by running it with weights far from its own."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedsim.models.keras.probing import Probe

_UNBOUNDED = 1000  # A model that can get this far from zero is taken to have no bound.
_TOLERANCE = 1e-3


class OutputRange(NamedTuple):
    """What holds of a model's outputs, whatever its weights. As text, it fits after "are"."""

    low: float = -math.inf
    high: float = math.inf
    has_fixed_sum: bool = False  # Over the last axis, as a softmax or a sum of several has.
    is_log_of_distribution: bool = False

    def lies_within(self, low: float, high: float) -> bool:
        """Whether the outputs stay between these bounds, rounding errors aside."""
        return low - _TOLERANCE <= self.low and self.high <= high + _TOLERANCE

    @property
    def is_bounded(self) -> bool:
        """Whether the outputs have a bound on at least one side."""
        return math.isfinite(self.low) or math.isfinite(self.high)

    def __str__(self) -> str:
        if not self.is_bounded:
            return "of any size"
        if math.isinf(self.high):
            return f"never below {_rounded(self.low)}"
        if math.isinf(self.low):
            return f"never above {_rounded(self.high)}"
        return f"between {_rounded(self.low)} and {_rounded(self.high)}"


def _rounded(bound: float) -> str:
    return f"{round(bound, 2) + 0:g}"  # Adding 0 turns -0 into 0.


def measure(probe: Probe, columns: slice, x: np.ndarray, any_inputs: bool) -> OutputRange:
    """Finds the range of a probe's outputs.

    Args:
      probe: Computes the model's outputs.
      columns: Those of the outputs to look at.
      x: Made-up examples.
      any_inputs: Whether real examples may lie far outside the range of `x`.
    """
    noisy = _NoisyModel(probe, columns)
    extreme_trials = [
        (x, noisy.in_last_layer(1e5)),
        (x, noisy.in_last_layer(10)),
        (x, noisy.in_all_layers(30)),
        (x, noisy.in_all_layers(1e5)),
    ]
    if any_inputs:
        extreme_trials.append((1e4 * (x - 0.5), noisy.in_all_layers(1)))
    low = math.inf
    high = -math.inf
    for examples, deviations in extreme_trials:
        for rows in noisy.outputs(examples, deviations):
            low = min(low, rows.min())
            high = max(high, rows.max())
        if low < -_UNBOUNDED and high > _UNBOUNDED:
            return OutputRange()

    # Extreme values can underflow, so sums are judged near the model's own weights.
    usual = [
        *noisy.outputs(x, noisy.in_all_layers(0.1)),
        *noisy.outputs(x, noisy.in_all_layers(1)),
    ]
    if not usual:
        return OutputRange()
    rows = np.concatenate(usual)
    low = min(low, rows.min())
    high = max(high, rows.max())
    with np.errstate(over="ignore", invalid="ignore"):
        sums = rows.sum(axis=1)
        sums_of_exponentials = np.exp(rows).sum(axis=1)
        return OutputRange(
            low=-math.inf if low < -_UNBOUNDED else float(low),
            high=math.inf if high > _UNBOUNDED else float(high),
            has_fixed_sum=bool(np.ptp(sums) < _TOLERANCE * sums.mean()),
            is_log_of_distribution=bool(np.abs(sums_of_exponentials - 1).max() < _TOLERANCE),
        )


class _NoisyModel:
    """A model with Gaussian noise on its trainable weights, of a chosen deviation for each."""

    def __init__(self, probe: Probe, columns: slice):
        self._probe = probe
        self._columns = columns
        self._weights = probe.weights.trainable
        rng = np.random.default_rng(0)
        self._noise = [rng.standard_normal(weight.shape, np.float32) for weight in self._weights]

    def in_all_layers(self, scale: float) -> list[float]:
        """Returns deviations that move each layer's outputs by about `scale`."""
        fan_ins = [max(math.prod(weight.shape[:-1]), 1) for weight in self._weights]
        return [scale / math.sqrt(fan_in) for fan_in in fan_ins]

    def in_last_layer(self, deviation: float) -> list[float]:
        """Returns deviations for the last kernel and bias alone, or a deep model would overflow."""
        first_of_last = len(self._weights) - 2
        return [deviation if i >= first_of_last else 0.0 for i in range(len(self._weights))]

    def outputs(self, x: np.ndarray, deviations: list[float]) -> Iterator[np.ndarray]:
        """Yields the rows of outputs that have no NaN, with the noise added and then subtracted."""
        for sign in (1, -1):
            parts = zip(self._weights, self._noise, deviations, strict=True)
            weights = [weight + np.float32(sign * size) * noise for weight, noise, size in parts]
            for outputs in self._probe(x, weights) or []:
                rows = outputs.reshape(-1, outputs.shape[-1])[:, self._columns].astype(np.float64)
                rows = rows[~np.isnan(rows).any(axis=1)]
                if len(rows):
                    yield rows
