"""Warns if a regression's targets lie outside of the values that the model can return."""

import logging

import numpy as np

from fedsim.models.config import ModelConfig
from fedsim.models.keras.output_range import OutputRange

_log = logging.getLogger(__name__)

_DEVIATIONS = 2  # How far to each side of its mean a standardised target is sure to need.
_MARGIN = 0.01  # The share of the targets' range by which one may lie outside.
_TOLERATED_SHARE = 0.01  # The share of targets that may lie further outside.


class TargetCheck:
    """Warns at most once: on creation if the config tells already, or else from real targets."""

    def __init__(self, outputs: OutputRange, config: ModelConfig, flag: str):
        self._outputs = outputs
        self._flag = flag
        is_too_narrow = outputs.low > -_DEVIATIONS or outputs.high < _DEVIATIONS
        self._has_warned = _is_standardised(config) and is_too_narrow
        if self._has_warned:
            _log.warning(
                "The outputs of %s are %s, but the target is standardised, to a mean of 0 and a "
                "deviation of 1, so the model cannot reach it. Remove the last activation, or "
                "pass --scaling=none, which also leaves a table's inputs unscaled.",
                flag,
                outputs,
            )

    def warn_if_out_of_reach(self, y: np.ndarray) -> None:
        """Warns if the model cannot return more than a few of these targets."""
        if self._has_warned or not y.size:
            return
        margin = _MARGIN * np.ptp(y)
        is_outside = (y < self._outputs.low - margin) | (y > self._outputs.high + margin)
        share = np.mean(is_outside)
        if share > _TOLERATED_SHARE:
            _log.warning(
                "The outputs of %s are %s, but its targets are %.3g to %.3g, so it cannot reach "
                "%.0f%% of them. Remove the last activation, or see --scaling.",
                self._flag,
                self._outputs,
                y.min(),
                y.max(),
                100 * share,
            )


def _is_standardised(config: ModelConfig) -> bool:
    # Only a run's config has these options.
    return getattr(config, "scaling", None) != "none" and not getattr(config, "reconstruct", None)
