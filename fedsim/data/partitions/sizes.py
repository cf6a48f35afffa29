"""How many examples each client gets, and which of the test examples."""

import numpy as np


def draw(examples: int, clients: int, skew: float, rng: np.random.Generator) -> np.ndarray:
    """Returns the clients' sizes: one example each, and the rest in log-normal shares."""
    rest = examples - clients
    if skew:
        shares = np.cumsum(rng.lognormal(sigma=skew, size=clients))
        ends = np.round(shares / shares[-1] * rest).astype(np.int64)
    else:
        ends = np.arange(1, clients + 1) * rest // clients
    return 1 + np.diff(ends, prepend=0)


def follow(
    labels: np.ndarray, owners: np.ndarray, new_labels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Returns clients for new examples, so that each gets the share of a class that it has."""
    order = np.lexsort((owners, labels))
    sorted_labels = labels[order]
    sorted_owners = owners[order]
    new_order = new_labels.argsort(kind="stable")
    classes, starts = np.unique(new_labels[new_order], return_index=True)
    new_owners = np.empty(len(new_labels), owners.dtype)
    for label, rows in zip(classes, np.split(new_order, starts[1:]), strict=True):
        start = sorted_labels.searchsorted(label)
        end = sorted_labels.searchsorted(label, "right")
        # A class that nobody trains on goes to all clients, by their sizes.
        holders = sorted_owners[start:end] if start < end else owners
        offset = rng.integers(len(holders))
        evenly_spaced = (np.arange(len(rows)) * len(holders) + offset) // len(rows)
        new_owners[rng.permutation(rows)] = holders[evenly_spaced]
    return new_owners
