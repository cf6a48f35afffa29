"""The file that says how often each client took part, in a run with a clock or a selection."""

import bz2
from collections.abc import Sequence
from pathlib import Path

from fedsim.base import files
from fedsim.clock.schedule import Schedule
from fedsim.training.outputs.output import Output
from fedsim.training.outputs.results import to_csv
from fedsim.training.run_state import RunState

_ROWS_AT_ONCE = 65_536


class ParticipationFile(Output):
    """A bz2 CSV with a row a client, which is written when the run ends or stops."""

    def __init__(self, path: Path, ids: Sequence[str], schedule: Schedule):
        self._path = path
        self._ids = ids
        self._schedule = schedule
        with files.writing(path):  # That of an earlier stop would soon be out of date.
            path.unlink(missing_ok=True)

    def finish(self, state: RunState) -> None:
        self._write()

    def diverge(self) -> None:
        self._write()

    def _write(self) -> None:
        clients = self._schedule.clients
        columns = {"num_examples": clients.sizes, "seconds": clients.seconds}
        columns |= self._schedule.history.counts
        with files.atomic(self._path) as file, bz2.open(file, "wb", compresslevel=1) as stream:
            stream.write(to_csv([["client", *columns]]))
            for start in range(0, len(clients), _ROWS_AT_ONCE):
                stop = min(start + _ROWS_AT_ONCE, len(clients))
                ids = (self._ids[client] for client in range(start, stop))
                values = (column[start:stop].tolist() for column in columns.values())
                stream.write(to_csv(zip(ids, *values, strict=True)))
