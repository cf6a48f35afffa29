"""Accounts for user-level privacy: the Gaussian mechanism on Poisson-sampled clients.

Neighbouring corpora differ by one client, added or removed (McMahan et al., 2018).
"""

import contextlib
import logging
import math
from collections.abc import Iterator

import dp_accounting
import numpy as np
from dp_accounting.rdp import RdpAccountant, rdp_privacy_accountant

from fedsim.algorithms.aggregation_config import AggregationConfig
from fedsim.base.errors import InputError

# The range in which a noise multiplier is sought for --target_epsilon.
_LEAST_MULTIPLIER = 0.05
_MOST_MULTIPLIER = 1000.0


class Accountant:
    """The noise multiplier of a run, and the epsilon that its rounds spend."""

    def __init__(self, config: AggregationConfig, sampling_rate: float, total_rounds: int):
        self.sampling_rate = sampling_rate
        self.delta = config.privacy_delta
        rounds = max(1, total_rounds)
        self.noise_multiplier = config.noise_multiplier or self._calibrate(
            config.target_epsilon, rounds
        )
        try:
            with _quietly():
                self._one_round = RdpAccountant().compose(self._event(self.noise_multiplier))
            epsilon = self.epsilon(rounds)
        except (ArithmeticError, ValueError):
            epsilon = math.nan
        if not 0 < epsilon < math.inf:
            raise self._beyond_the_accountant(config, epsilon)

    def epsilon(self, rounds: int) -> float:
        """Returns what this many rounds spend, at the run's delta."""
        with _quietly():
            spent = self._one_round.rdp * rounds  # Rényi divergences add up.
            orders = self._one_round.orders
            return float(rdp_privacy_accountant.compute_epsilon(orders, spent, self.delta)[0])

    def _event(self, multiplier: float) -> dp_accounting.DpEvent:
        noise = dp_accounting.GaussianDpEvent(multiplier)
        return dp_accounting.PoissonSampledDpEvent(self.sampling_rate, noise)

    def _calibrate(self, target: float | None, rounds: int) -> float:
        """Returns the noise multiplier with which the rounds spend the target epsilon."""
        try:
            with _quietly():
                return dp_accounting.calibrate_dp_mechanism(
                    RdpAccountant,
                    lambda z: dp_accounting.SelfComposedDpEvent(self._event(z), rounds),
                    target,
                    self.delta,
                    dp_accounting.ExplicitBracketInterval(_LEAST_MULTIPLIER, _MOST_MULTIPLIER),
                    tol=1e-4,
                )
        except (ArithmeticError, ValueError) as error:
            raise InputError(
                f"No noise multiplier from {_LEAST_MULTIPLIER} to {_MOST_MULTIPLIER} "
                f"spends --target_epsilon={target} in {rounds} rounds. Change it, or "
                "--total_rounds."
            ) from error

    def _beyond_the_accountant(self, config: AggregationConfig, epsilon: float) -> InputError:
        """Epsilon is 0 where the sums cancel, and where delta is large enough to hide a client."""
        name = "target_epsilon" if config.target_epsilon else "noise_multiplier"
        found = "an epsilon of 0, which is no usable bound" if epsilon == 0 else "no finite epsilon"
        if config.target_epsilon:
            fix = "Raise --target_epsilon"
        else:
            is_too_much = epsilon == 0 or self.noise_multiplier > 1
            fix = f"{'Lower' if is_too_much else 'Raise'} --noise_multiplier"
        if epsilon == 0:
            fix += ", or lower --privacy_delta"
        return InputError(
            f"The accountant gives {found} for --{name}={getattr(config, name):g} and "
            f"--privacy_delta={self.delta:g}, with {self.sampling_rate:.3g} of the clients in a "
            f"round. {fix}."
        )


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The accountant logs each order that does not converge, and does without it, which is safe."""

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return "dp_accounting" not in record.pathname

    log = logging.getLogger("absl")
    log.addFilter(is_from_elsewhere)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        log.removeFilter(is_from_elsewhere)
