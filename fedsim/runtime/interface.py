"""What a run asks of its TFF context, besides invoking computations."""

import abc
from collections.abc import Iterable

import numpy as np
import numpy.typing as npt
import tensorflow_federated as tff


class Runtime(tff.framework.SyncContext):
    """A TFF context that a run can train on."""

    description: str  # Where and how it runs, for the run's first lines.

    @abc.abstractmethod
    def close(self) -> None:
        """Ends the runtime's threads and processes."""

    def check_runnable(self, calls: Iterable[tuple[tff.Computation, object]]) -> None:
        """Checks a run's computations with their arguments before the first round, running none.

        Raises:
          InputError: The runtime cannot execute one of them.
        """

    def all_finite(self, tensors: list[npt.ArrayLike]) -> bool:
        """Returns whether no tensor holds an infinity or a NaN."""
        return all(np.isfinite(tensor).all() for tensor in tensors)
