"""Collecting the client of every row while a corpus is built."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.data.groups import Groups
from fedsim.data.store.labels import number_words

NOBODY = ""  # The one client of a split that names none.


class _BatchOwners(NamedTuple):
    rows: range
    ids: pa.Array  # The batch's clients, without repeats.
    owners: np.ndarray  # For each row, an index into `ids`.


class Owners:
    """The client and the split of each row, batch by batch."""

    def __init__(self) -> None:
        self._batches: dict[str, list[_BatchOwners]] = defaultdict(list)

    def add(
        self, split: str, rows: range, clients: "str | Sequence[str] | pa.Array | None"
    ) -> None:
        """Records one batch's rows. `clients` is as in `Batch`."""
        if clients is None or isinstance(clients, str):
            ids = pa.array([clients or NOBODY])
            owners = np.zeros(len(rows), np.int32)
        else:
            encoded = pa.array(clients, pa.string()).dictionary_encode()
            ids = encoded.dictionary
            owners = encoded.indices.to_numpy()
        self._batches[split].append(_BatchOwners(rows, ids, owners))

    def count(self, split: str) -> int:
        """Returns the number of rows that a split has so far."""
        return sum(len(batch.rows) for batch in self._batches.get(split, ()))

    def replace(self, split: str, clients: pa.Array) -> None:
        """Gives the split's rows, in order, to these clients instead."""
        start = 0
        for batch in self._batches.pop(split):
            end = start + len(batch.rows)
            self.add(split, batch.rows, clients[start:end])
            start = end

    def finish(self) -> tuple[list[str], dict[str, Groups]]:
        """Returns all ids, sorted, and the clients of each split that has examples."""
        splits = {name: self._batches[name] for name in sorted(self._batches) if self.count(name)}
        ids, indices = number_words([batch.ids for batches in splits.values() for batch in batches])
        groups = {}
        start = 0
        for split, batches in splits.items():
            end = start + sum(len(batch.ids) for batch in batches)
            groups[split] = _group(batches, indices[start:end], len(ids))
            start = end
            clients = groups[split].clients
            if ids[clients[0]] == NOBODY and len(clients) > 1:
                raise InputError(
                    f"Only some of the {split} examples have a client. Give each client a file "
                    "or a subfolder of its own, or name it in a column."
                )
        return ids, groups


def _group(batches: list[_BatchOwners], indices: np.ndarray, num_ids: int) -> Groups:
    """`indices` has the place among all the corpus's ids of each id of each batch, in turn."""
    rows = []
    owners = []
    start = 0
    for batch in batches:
        end = start + len(batch.ids)
        owners.append(indices[start:end][batch.owners])
        rows.append(np.arange(batch.rows.start, batch.rows.stop, dtype=np.int32))
        start = end
    is_present = np.zeros(num_ids, bool)
    is_present[indices] = True
    return Groups.of(np.concatenate(rows), np.concatenate(owners), np.flatnonzero(is_present))
