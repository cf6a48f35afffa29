"""What a way of choosing clients must do."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedsim.clock.population import Population


class Selection:
    """Chooses who trains. It runs in plain Python, on the server, outside any graph."""

    # Whether it reads `last_loss`. If not, clients are spared reporting their losses.
    uses_losses = True

    def __init__(self, setup: Any):
        """`setup` is what an algorithm is built from."""
        self.setup = setup

    @functools.cached_property
    def memory(self) -> dict[str, Any]:
        """All that it remembers, as numbers or NumPy arrays by name. Checkpoints hold this."""
        return {}

    def select(self, clients: Population, count: int, rng: np.random.Generator) -> ArrayLike:
        """Returns the numbers of at most `count` different clients that are available.

        Any random draw must come from `rng`, so that the run repeats.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method select()")
