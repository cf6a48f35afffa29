"""Calls a selection, checks what a user's returns, and saves what it remembers."""

import logging
import re
from collections.abc import Mapping

import numpy as np

from fedsim.base import parts, user_code, user_objects
from fedsim.base.errors import InputError
from fedsim.clock.population import Population
from fedsim.clock.selection.selection import Selection

_log = logging.getLogger(__name__)


class Selector:
    """A run's selection. `name` is the value of `--selection`."""

    def __init__(self, name: str, selection: Selection):
        self._name = name
        self._selection = selection
        self._is_users = user_code.is_reference(name)
        self._first_attributes = self._other_attributes()
        self._warned_of: set[str] = set()

    def select(self, clients: Population, count: int, rng: np.random.Generator) -> np.ndarray:
        """Returns the numbers of the selected clients, in order."""
        if not self._is_users:
            chosen = np.asarray(self._selection.select(clients, count, rng))
            return np.sort(chosen) if len(chosen) > 1 else chosen
        with parts.blamed("selection", self._name):
            chosen = np.asarray(self._selection.select(clients, count, rng))
        if fault := _fault(chosen, clients, count):
            raise InputError(
                f"--selection={self._name}: in round {clients.round_num}, select() returned "
                f"{fault}. It must return at most {count:,} different numbers from "
                "clients.available()."
            )
        return np.sort(chosen).astype(np.int64)

    def memory(self) -> dict[str, np.ndarray]:
        """Returns a copy of what the selection remembers."""
        copied = {}
        for name, value in self._selection.memory.items():
            is_plain = isinstance(value, int | float | np.generic | np.ndarray)
            is_named = isinstance(name, str) and re.fullmatch(r"\w+", name, re.ASCII)
            if not (is_named and is_plain and np.asarray(value).dtype.kind in "biuf"):
                raise InputError(
                    f"--selection={self._name}: a checkpoint cannot hold memory[{name!r}]. Keep "
                    "only numbers and NumPy arrays of numbers, under names of letters, digits "
                    "and underscores."
                )
            copied[name] = np.array(value)
        return copied

    def restore(self, memory: Mapping[str, np.ndarray]) -> None:
        """Takes what `memory` returned."""
        self._selection.memory.clear()
        for name, value in memory.items():
            self._selection.memory[name] = value.copy() if value.ndim else value.item()

    def warn_of_unsaved_changes(self) -> None:
        """Says so if the selection has remembered something where no checkpoint looks."""
        for name, digest in self._other_attributes().items():
            if digest != self._first_attributes.get(name, "") and name not in self._warned_of:
                self._warned_of.add(name)
                _log.warning(
                    "--selection=%s has changed self.%s, which no checkpoint holds, so a resumed "
                    "run may differ. Keep it in self.memory.",
                    self._name,
                    name,
                )

    def _other_attributes(self) -> dict[str, str | None]:
        """Returns a digest of each attribute that a user's selection has set."""
        attributes = vars(self._selection) if self._is_users else {}
        return {
            name: user_objects.digest("selection", value)
            for name, value in attributes.items()
            if name not in ("setup", "memory")
        }


def _fault(chosen: np.ndarray, clients: Population, count: int) -> str | None:
    """Returns what is wrong with a selection's result, if anything is."""
    if chosen.ndim != 1 or (len(chosen) and chosen.dtype.kind not in "iu"):
        return "something other than a list of whole numbers"
    if len(chosen) > count:
        return f"{len(chosen):,} clients"
    if len(set(chosen.tolist())) < len(chosen):
        return "a client twice"
    if ((chosen < 0) | (chosen >= len(clients))).any():
        return f"a number outside 0 to {len(clients) - 1}"
    if len(clients.available(chosen)) < len(chosen):
        return "a client that is offline or still at work"
    return None
