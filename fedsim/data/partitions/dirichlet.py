"""Label skew drawn from a Dirichlet distribution, in the field's two ways."""

import numpy as np

_SMALLEST_ALPHA = 1e-300  # Dividing by less would overflow.


def deal(
    labels: np.ndarray,
    sizes: np.ndarray,
    rng: np.random.Generator,
    *,
    dirichlet_alpha: float,
    dirichlet_over: str,
    dirichlet_balancing: bool = False,
) -> np.ndarray:
    """Returns the client of each example. Over clients, the draws decide the clients' sizes too."""
    alpha = max(dirichlet_alpha, _SMALLEST_ALPHA)
    if dirichlet_over == "clients":
        return _over_clients(labels, len(sizes), alpha, dirichlet_balancing, rng)
    return _over_classes(labels, sizes, alpha, rng)


def _over_classes(
    labels: np.ndarray, sizes: np.ndarray, alpha: float, rng: np.random.Generator
) -> np.ndarray:
    """Each client has a label mix of its own (Hsu et al., 2019)."""
    _, remaining = np.unique(labels, return_counts=True)  # The examples left in each class.
    classes = np.arange(len(remaining))
    drawn_classes = []  # The first client's, then the second's, and so on.
    for missing in sizes.tolist():
        log_weights = _log_gammas(alpha, len(classes), rng)
        while missing:  # It draws again when a class runs out.
            mix = _softmax(np.where(remaining > 0, log_weights, -np.inf))
            taken = np.minimum(rng.multinomial(missing, mix), remaining)
            drawn = classes.repeat(taken)
            drawn_classes.append(drawn)
            remaining -= taken
            missing -= len(drawn)
    clients = np.repeat(np.arange(len(sizes)), sizes)
    by_class = np.concatenate(drawn_classes).argsort(kind="stable")
    return _assign_examples(labels, clients[by_class], rng)


def _over_clients(
    labels: np.ndarray, num_clients: int, alpha: float, balancing: bool, rng: np.random.Generator
) -> np.ndarray:
    """Each class is cut into a share for every client (Yurochkin et al., 2019)."""
    _, class_sizes = np.unique(labels, return_counts=True)
    clients_by_class = []
    dealt = np.zeros(num_clients, np.int64)  # The examples that each client has so far.
    for size in class_sizes.tolist():
        log_weights = _log_gammas(alpha, num_clients, rng)
        if balancing:
            log_weights[dealt >= len(labels) / num_clients] = -np.inf
        ends = np.cumsum(_softmax(log_weights)) * size
        # A random offset rounds every share without bias, whatever the client's number.
        clients = ends.searchsorted(np.arange(size) + rng.random())
        clients_by_class.append(clients.clip(max=num_clients - 1))
        dealt += np.bincount(clients_by_class[-1], minlength=num_clients)
    owners = _assign_examples(labels, np.concatenate(clients_by_class), rng)
    return _fill_empty_clients(owners, num_clients, rng)


def _fill_empty_clients(
    owners: np.ndarray, num_clients: int, rng: np.random.Generator
) -> np.ndarray:
    """Gives each empty client one example. Drawing again, as others do, may never end."""
    filled, first_examples = np.unique(owners, return_index=True)
    empty = np.setdiff1d(np.arange(num_clients), filled)
    spare_examples = np.delete(np.arange(len(owners)), first_examples)
    owners[rng.choice(spare_examples, len(empty), replace=False)] = empty
    return owners


def _log_gammas(alpha: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """Returns gamma draws as logarithms: at a small alpha they would all underflow to zero."""
    logs = np.log(rng.gamma(alpha + 1, size=count))
    return logs - rng.exponential(size=count) / alpha


def _softmax(logs: np.ndarray) -> np.ndarray:
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def _assign_examples(
    labels: np.ndarray, clients_by_class: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Gives each class's examples, in random order, to the clients listed for that class."""
    shuffled = rng.permutation(len(labels))
    examples_by_class = shuffled[labels[shuffled].argsort(kind="stable")]
    owners = np.empty(len(labels), np.int64)
    owners[examples_by_class] = clients_by_class
    return owners
