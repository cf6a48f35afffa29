"""Warns if a regression's targets lie outside of the values that the model can return."""

import logging

import numpy as np

from fedsim.models.config import ModelConfig
from fedsim.models.keras.output_range import OutputRange

_log = logging.getLogger(__name__)

_DEVIATIONS = 2  # How far to each side of its mean a standardised target is sure to need.


class Targets:
    def __init__(self, values: OutputRange, config: ModelConfig, flag: str):
        self._values = values
        self._flag = flag
        # Only a run's config has these options.
        scaling = getattr(config, "scaling", None)
        is_standardised = scaling != "none" and not getattr(config, "reconstruct", None)
        self._warned = is_standardised and (values.low > -_DEVIATIONS or values.high < _DEVIATIONS)
        if self._warned:
            _log.warning(
                "The outputs of %s are %s, but the target is standardised, to a mean of 0 and a "
                "deviation of 1, so the model cannot reach it. Remove the last activation, or "
                "pass --scaling=none, which also leaves a table's inputs unscaled.",
                flag,
                values,
            )

    def warn_if_out_of_reach(self, y: np.ndarray) -> None:
        if self._warned or not y.size:
            return
        margin = 0.01 * np.ptp(y)
        share = np.mean((y < self._values.low - margin) | (y > self._values.high + margin))
        if share > 0.01:
            _log.warning(
                "The outputs of %s are %s, but its targets are %.3g to %.3g, so it cannot reach "
                "%.0f%% of them. Remove the last activation, or see --scaling.",
                *(self._flag, self._values, y.min(), y.max(), 100 * share),
            )
