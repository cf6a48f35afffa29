"""What a run asks of its TFF context, besides invoking computations."""

import abc
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow_federated as tff


class Runtime(tff.framework.SyncContext):
    description: str  # Where and how it runs, for the run's first lines.

    @abc.abstractmethod
    def close(self) -> None:
        """Ends its threads and processes."""

    def rehearse(self, calls: Iterable[tuple[tff.Computation, Any]]) -> None:
        """Is shown the run's computations and their arguments, to refuse any before it begins."""

    def all_finite(self, tensors: list[Any]) -> bool:
        return all(np.isfinite(tensor).all() for tensor in tensors)
