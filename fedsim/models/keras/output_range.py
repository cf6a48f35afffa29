"""Finds which values a model can return, by running it with weights far from its own."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedsim.models.keras.probing import Arrays, Probe

_UNBOUNDED = 1000  # A model that can get this far from zero is taken to have no bound.
_TOLERANCE = 1e-3


class OutputRange(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    has_fixed_sum: bool = False  # Over the last axis, as a softmax or a sum of several has.
    is_log_of_distribution: bool = False

    def lies_within(self, low: float, high: float) -> bool:
        return low - _TOLERANCE <= self.low and self.high <= high + _TOLERANCE

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)

    def __str__(self) -> str:
        low, high = (f"{round(bound, 2) + 0:g}" for bound in (self.low, self.high))
        if math.isinf(self.high):
            return "of any size" if math.isinf(self.low) else f"never below {low}"
        return f"never above {high}" if math.isinf(self.low) else f"between {low} and {high}"


def measure(probe: Probe, trainable: Arrays, x: np.ndarray, any_inputs: bool) -> OutputRange:
    """`any_inputs` says that real examples may lie far outside the range of `x`."""
    rng = np.random.default_rng(0)
    noise = [rng.standard_normal(weight.shape, np.float32) for weight in trainable]

    def outputs(examples: np.ndarray, spreads: list[float]) -> Iterator[np.ndarray]:
        for sign in (1, -1):
            parts = zip(trainable, noise, spreads, strict=True)
            moved = [weight + np.float32(sign * spread) * draws for weight, draws, spread in parts]
            for found in probe(examples, moved) or []:
                rows = found.reshape(-1, found.shape[-1]).astype(np.float64)
                yield rows[~np.isnan(rows).any(1)]

    def everywhere(spread: float) -> list[float]:
        return [spread / math.sqrt(max(math.prod(w.shape[:-1]), 1)) for w in trainable]

    def at_the_end(spread: float) -> list[float]:
        """A deep model overflows if all its weights are large."""
        return [spread * (place >= len(trainable) - 2) for place in range(len(trainable))]

    extreme = [(x, at_the_end(1e5)), (x, at_the_end(10)), (x, everywhere(30)), (x, everywhere(1e5))]
    if any_inputs:
        extreme.append((1e4 * (x - 0.5), everywhere(1)))
    low, high = math.inf, -math.inf
    for trial in extreme:
        for rows in outputs(*trial):
            low = min(low, rows.min(initial=math.inf))
            high = max(high, rows.max(initial=-math.inf))
        if low < -_UNBOUNDED and high > _UNBOUNDED:
            return OutputRange()
    # Extreme values can underflow, so sums are judged near the model's own weights.
    usual = [rows for spread in (0.1, 1) for rows in outputs(x, everywhere(spread)) if len(rows)]
    if not usual:
        return OutputRange()
    rows = np.concatenate(usual)
    low = min(low, rows.min())
    high = max(high, rows.max())
    with np.errstate(over="ignore", invalid="ignore"):
        sums = rows.sum(1)
        return OutputRange(
            low=-math.inf if low < -_UNBOUNDED else float(low),
            high=math.inf if high > _UNBOUNDED else float(high),
            has_fixed_sum=bool(np.ptp(sums) < _TOLERANCE * sums.mean()),
            is_log_of_distribution=bool(np.abs(np.exp(rows).sum(1) - 1).max() < _TOLERANCE),
        )
