"""Label skew drawn from a Dirichlet, in the field's two ways."""

from typing import Any

import numpy as np


def deal(
    labels: np.ndarray, sizes: np.ndarray, config: Any, rng: np.random.Generator
) -> np.ndarray:
    alpha = max(config.dirichlet_alpha, 1e-300)
    if config.dirichlet_over == "clients":
        return _over_clients(labels, len(sizes), alpha, rng)
    return _over_classes(labels, sizes, alpha, rng)


def _over_classes(
    labels: np.ndarray, sizes: np.ndarray, alpha: float, rng: np.random.Generator
) -> np.ndarray:
    """Each client has a label mix of its own (Hsu et al., 2019)."""
    _, left = np.unique(labels, return_counts=True)
    numbers = np.arange(len(left))
    wanted = []
    for missing in sizes.tolist():
        logs = _log_gammas(alpha, len(left), rng)
        while missing:  # Again when a class runs out.
            mix = _shares(np.where(left > 0, logs, -np.inf))
            taken = np.minimum(rng.multinomial(missing, mix), left)
            wanted.append(numbers.repeat(taken))
            left -= taken
            missing -= len(wanted[-1])
    places = np.concatenate(wanted).argsort(kind="stable")
    return _matched(labels, np.repeat(np.arange(len(sizes)), sizes)[places], rng)


def _over_clients(
    labels: np.ndarray, clients: int, alpha: float, rng: np.random.Generator
) -> np.ndarray:
    """Each class is cut into a share for every client (Yurochkin et al., 2019)."""
    places = []
    for count in np.unique(labels, return_counts=True)[1].tolist():
        ends = np.cumsum(_shares(_log_gammas(alpha, clients, rng))) * count
        # A random offset rounds every share without bias, whatever the client's number.
        places.append(ends.searchsorted(np.arange(count) + rng.random()).clip(max=clients - 1))
    owners = _matched(labels, np.concatenate(places), rng)
    return _with_nobody_empty(owners, clients, rng)


def _with_nobody_empty(owners: np.ndarray, clients: int, rng: np.random.Generator) -> np.ndarray:
    """Gives each empty client one example. Drawing again, as others do, may never end."""
    holders, firsts = np.unique(owners, return_index=True)
    empty = np.setdiff1d(np.arange(clients), holders)
    spare = np.delete(np.arange(len(owners)), firsts)
    owners[rng.choice(spare, len(empty), replace=False)] = empty
    return owners


def _log_gammas(alpha: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """Gamma draws as logarithms: at a small alpha they would all underflow to zero."""
    logs = np.log(rng.gamma(alpha + 1, size=count))
    return logs - rng.exponential(size=count) / alpha


def _shares(logs: np.ndarray) -> np.ndarray:
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def _matched(labels: np.ndarray, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`places` are clients, class after class. Each class's examples fill them in random order."""
    shuffled = rng.permutation(len(labels))
    owners = np.empty(len(labels), np.int64)
    owners[shuffled[labels[shuffled].argsort(kind="stable")]] = places
    return owners
