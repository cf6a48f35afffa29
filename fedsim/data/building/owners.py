"""Collecting the client of every row while a corpus is built."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.data.groups import Groups
from fedsim.data.store.labels import number_words

NOBODY = ""  # The one client of a split that names none.


class _Run(NamedTuple):
    rows: range
    ids: Any  # An Arrow array, without repeats.
    owners: np.ndarray  # For each row, an index into `ids`.


class Owners:
    def __init__(self) -> None:
        self._runs: dict[str, list[_Run]] = defaultdict(list)

    def add(self, split: str, rows: range, clients: Any) -> None:
        if clients is None or isinstance(clients, str):
            ids, owners = pa.array([clients or NOBODY]), np.zeros(len(rows), np.int32)
        else:
            encoded = pa.array(clients, pa.string()).dictionary_encode()
            ids, owners = encoded.dictionary, encoded.indices.to_numpy()
        self._runs[split].append(_Run(rows, ids, owners))

    def count(self, split: str) -> int:
        return sum(len(run.rows) for run in self._runs.get(split, ()))

    def replace(self, split: str, clients: Any) -> None:
        """Gives the split's rows, in order, to these clients instead."""
        for run in self._runs.pop(split):
            self.add(split, run.rows, clients[: len(run.rows)])
            clients = clients[len(run.rows) :]

    def finish(self) -> tuple[list[str], dict[str, Groups]]:
        """Returns all ids, sorted, and the clients of each split that has examples."""
        splits = {split: runs for split, runs in sorted(self._runs.items()) if self.count(split)}
        ids, places = number_words([run.ids for runs in splits.values() for run in runs])
        groups = {}
        for split, runs in splits.items():
            rows, owners, present = [], [], np.zeros(len(ids), bool)
            for run in runs:
                own, places = places[: len(run.ids)], places[len(run.ids) :]
                present[own] = True
                owners.append(own[run.owners])
                rows.append(np.arange(run.rows.start, run.rows.stop, dtype=np.int32))
            clients = np.flatnonzero(present)
            if ids[clients[0]] == NOBODY and len(clients) > 1:
                raise InputError(
                    f"Only some of the {split} examples have a client. Give each client a file "
                    "or a subfolder of its own, or name it in a column."
                )
            groups[split] = Groups.of(np.concatenate(rows), np.concatenate(owners), clients)
        return ids, groups
