"""fedsim: a fast, exactly repeatable federated learning simulator on TFF.

The names in `__all__` are the public API; every submodule is internal. They load on first
use, so that importing fedsim does not import TensorFlow.
"""

import os
from typing import Any

# TFF needs `tf.keras` to be Keras 2. This is the one variable that fedsim leaves set, since
# TensorFlow reads it whenever the program first touches `tf.keras`, which may be before any run.
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")

# The module in which each public name is defined.
_HOMES = {
    "Aggregator": "fedsim.algorithms.aggregation.aggregator",
    "Attack": "fedsim.algorithms.aggregation.attack",
    "CorpusConfig": "fedsim.data.config",
    "CrashedError": "fedsim.sweeps.progress",
    "DivergedError": "fedsim.base.errors",
    "FedAvg": "fedsim.algorithms.fedavg",
    "InputError": "fedsim.base.errors",
    "Metric": "fedsim.metrics.metric",
    "MetricsHook": "fedsim.training.hook",
    "RunConfig": "fedsim.training.config",
    "RunResult": "fedsim.training.runner",
    "SamplerConfig": "fedsim.sampler.config",
    "Selection": "fedsim.clock.selection.selection",
    "ShrinkingWindowScheduler": "fedsim.windows.scheduler",
    "StreamingMetric": "fedsim.metrics.streaming",
    "Update": "fedsim.algorithms.fedavg",
    "from_client_data": "fedsim.data.client_data",
    "grid": "fedsim.sweeps.from_python",
    "load_model": "fedsim.training.prediction.trained_model",
    "load_results": "fedsim.reporting.loading",
    "report": "fedsim.reporting.document",
    "run": "fedsim.training.runner",
    "sample": "fedsim.sampler.sampling",
    "sweep": "fedsim.sweeps.from_python",
    "to_client_data": "fedsim.data.client_data",
    "use_runtime": "fedsim.runtime.startup",
    "vectors": "fedsim.algorithms",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedsim' has no attribute {name!r}")
    home = __import__(_HOMES[name], fromlist=[name])  # As `from home import name` does.
    return getattr(home, name)


def __dir__() -> list[str]:
    return __all__
