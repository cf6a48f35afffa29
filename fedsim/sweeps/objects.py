"""Python objects among the options of cells. fedsim loads no pickle, so it sends none.

Data is stored as a corpus, which local workers load by its id. Code stays in this process.
"""

import dataclasses
import functools
import inspect
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from fedsim.base import keywords
from fedsim.base.errors import InputError
from fedsim.base.options import options_of
from fedsim.base.user_code import ObjectReference
from fedsim.data.building.finding import with_stored_data
from fedsim.data.config import ReadConfig
from fedsim.models.keras import arguments
from fedsim.sweeps.cells import Cell
from fedsim.training.config import RunConfig

_REPLACED_BY_STORING = ("data", "test_data", "client_ids")


def held(cells: Iterable[Cell]) -> list[str]:
    """Returns the flags that hold an object in any of the cells, as in "--model=<build>"."""
    flags = (f"--{name}={reference}" for cell in cells for name, reference in _references(cell))
    return list(dict.fromkeys(flags))


def refuse(cells: Iterable[Cell], flag: str) -> None:
    """Refuses any object, for a flag with which the runs take place elsewhere."""
    for cell in cells:
        for name, reference in _references(cell):
            is_data = options_of(RunConfig)[name].or_data
            raise InputError(
                f"--{name}={reference} is a Python object, which {flag} cannot pass on. Put it in "
                f"a file, and give {'its path' if is_data else 'path.py:name'}."
            )


def check_arguments(cells: Iterable[Cell]) -> None:
    """Refuses keyword arguments that an object does not take. A file would have to be run first."""
    for cell in cells:
        for name, reference in _references(cell):
            function = reference.target
            texts = cell.options.get(f"{name}_arg", ())
            is_builder = inspect.isfunction(function) or isinstance(
                function, type | functools.partial
            )
            if not (texts and is_builder):
                continue
            with cell.labelling_errors():
                if name == "model":
                    arguments.bind(function, texts)
                else:
                    for_setup = list(inspect.signature(function).parameters)[:1]
                    keywords.bind(f"{name}_arg", function, texts, for_setup)


class DataStore:
    """Stores the data of cells, once for each way in which they read it."""

    def __init__(self) -> None:
        self._corpus_ids: dict[Hashable, str | None] = {}

    def stored(self, cell: Cell) -> Cell:
        """Returns the cell with a corpus's id in place of any data from Python."""
        reading = {
            name: value for name, value in cell.options.items() if name in options_of(ReadConfig)
        }
        if not any(isinstance(value, ObjectReference) for value in reading.values()):
            return cell
        key = frozenset((name, _identity(value)) for name, value in reading.items())
        if key not in self._corpus_ids:
            self._corpus_ids[key] = with_stored_data(ReadConfig(**reading)).data
        kept = {
            name: value for name, value in cell.options.items() if name not in _REPLACED_BY_STORING
        }
        return dataclasses.replace(cell, options=kept | {"data": self._corpus_ids[key]})


def _identity(value: Any) -> Hashable:
    return id(value.target) if isinstance(value, ObjectReference) else value


def _references(cell: Cell) -> Iterator[tuple[str, ObjectReference]]:
    for name, value in cell.options.items():
        for item in value if isinstance(value, tuple) else [value]:
            if isinstance(item, ObjectReference):
                yield name, item
