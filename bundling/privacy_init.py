"""The queries of TensorFlow Privacy, which are all of it that TensorFlow Federated uses.

Changed by fedsim: this file replaces the library's own, which imports estimators that TensorFlow
no longer has. A query loads on first use, since it imports much of SciPy through dp_accounting.
"""

import importlib
from typing import Any

_PACKAGE = "tensorflow_privacy.privacy.dp_query"
_MODULES = ("restart_query", "tree_aggregation")
_HOMES = {
    "DPQuery": "dp_query",
    "DiscreteGaussianSumQuery": "discrete_gaussian_query",
    "DistributedDiscreteGaussianSumQuery": "distributed_discrete_gaussian_query",
    "DistributedSkellamSumQuery": "distributed_skellam_query",
    "GaussianSumQuery": "gaussian_query",
    "NestedQuery": "nested_query",
    "NoPrivacyAverageQuery": "no_privacy_query",
    "NoPrivacyQuantileEstimatorQuery": "quantile_estimator_query",
    "NoPrivacySumQuery": "no_privacy_query",
    "NormalizedQuery": "normalized_query",
    "QAdaClipTreeResSumQuery": "quantile_adaptive_clip_tree_query",
    "QuantileAdaptiveClipSumQuery": "quantile_adaptive_clip_sum_query",
    "QuantileEstimatorQuery": "quantile_estimator_query",
    "RestartQuery": "restart_query",
    "SumAggregationDPQuery": "dp_query",
    "TreeCumulativeSumQuery": "tree_aggregation_query",
    "TreeRangeSumQuery": "tree_range_query",
    "TreeResidualSumQuery": "tree_aggregation_query",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{_PACKAGE}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{_PACKAGE}.{_HOMES[name]}"), name)
    raise AttributeError(
        f"module 'tensorflow_privacy' has no attribute {name!r}. The copy that comes with fedsim "
        "has only the queries."
    )
