"""What a round adds to the record of a run: a row of results, and events that befell clients."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

# Python values by the names of their columns, such as "eval/loss".
Row = dict[str, Any]


class ClientEvent(NamedTuple):
    """A client that was left out, or whose window changed. It is a line of the client log."""

    phase: str  # "train", or the name of an evaluation.
    client: str
    event: str
    window: int | None = None


class ClientTable(NamedTuple):
    """What `--record_clients` keeps of a cohort, or of the clients of one evaluation."""

    split: str
    ids: Sequence[str]
    num_examples: np.ndarray
    scores: Mapping[str, np.ndarray]  # By metric. A cohort has none.


class Outcome(NamedTuple):
    """What came of training or of evaluating in one round."""

    row: Row
    events: list[ClientEvent]
    clients: tuple[ClientTable, ...] = ()
    losses: np.ndarray | None = None  # If asked for, a row for each update: its client, its loss.


def flatten(metrics: object, prefix: str = "") -> Row:
    """Returns nested metrics as a new flat dict of Python values, with names joined by "/"."""
    if hasattr(metrics, "_asdict"):
        metrics = metrics._asdict()
    parts: Iterable[tuple[object, object]]
    if isinstance(metrics, Mapping):
        parts = metrics.items()
    elif isinstance(metrics, list | tuple):
        parts = enumerate(metrics)
    else:
        value = np.asarray(metrics).tolist()
        name = sys.intern(prefix[:-1])  # A run keeps every row, and they all have the same names.
        return {name: value.decode() if isinstance(value, bytes) else value}
    row: Row = {}
    for key, part in parts:
        row |= flatten(part, f"{prefix}{key}/")
    return row
