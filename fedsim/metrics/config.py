"""The table of metrics, and the option that chooses among them."""

import dataclasses
import re

from fedsim.base import user_code
from fedsim.base.options import Config, option

METRICS = {
    "perplexity": "fedsim.metrics.perplexity:Perplexity",
    "rmse": "fedsim.metrics.rmse:RootMeanSquaredError",
    "top_5_accuracy": "fedsim.metrics.top_5_accuracy:Top5Accuracy",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class MetricsConfig(Config):
    """The options of evaluation's metrics."""

    eval_metrics: tuple[str, ...] = option(
        (),
        "Metrics to evaluate besides the loss and the accuracy or absolute error, with commas "
        "between them. Each is over the examples of all clients together.",
        choices=METRICS,
        or_code=True,
    )


def column_name(metric: str) -> str:
    """Returns the name under which a metric is recorded. `mine.py:BrierScore` has `brier_score`."""
    if not user_code.is_reference(metric):
        return metric
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", user_code.name_of(metric)).lower()
