"""Partitions, which deal a pool of examples to clients: a file a scheme. Begin with `iid`.

To add one, write a file here with the function below, and give it a line in `PARTITIONS`.
tests/data/partitions/test_contract.py then checks it.

    def deal(labels: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray

`labels` holds the class of each example, and `sizes` the number of examples that each client should
get. The result is the client of each example, as an index into `sizes`. Every client must get an
example, and every random draw must come from `rng`.

`sizes.py` is no partition. It draws the sizes, and deals test examples to match the training ones.
"""

import importlib
from typing import NamedTuple

import numpy as np

from fedsim.base.options import Config


class Partition(NamedTuple):
    """A line of the table: where a partition is, and what it needs."""

    module: str  # The name of its file in this folder.
    options: tuple[str, ...] = ()  # Fields of `CorpusConfig` that `deal` takes, by keyword.
    needs_labels: bool = True  # If so, it is refused for text.
    keeps_sizes: bool = True  # Whether clients get exactly `sizes`. If not, --size_skew is refused.

    def deal(
        self, labels: np.ndarray, sizes: np.ndarray, config: Config, rng: np.random.Generator
    ) -> np.ndarray:
        """Returns the client of each example."""
        module = importlib.import_module(f"{__name__}.{self.module}")
        if not hasattr(module, "deal"):
            raise NotImplementedError(f"Add `def deal(labels, sizes, rng)` to {module.__file__}.")
        options = {name: getattr(config, name) for name in self.options}
        return module.deal(labels, sizes, rng, **options)


# The values of --partition, besides "natural".
PARTITIONS = {
    "iid": Partition("iid", needs_labels=False),
    "shards": Partition("shards", options=("shards_per_client",), keeps_sizes=False),
    "dirichlet": Partition(
        "dirichlet", options=("dirichlet_alpha", "dirichlet_over", "dirichlet_balancing")
    ),
}
