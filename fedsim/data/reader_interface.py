"""What a reader is given, and what it gives back."""

import dataclasses
import sqlite3
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from fedsim.data.files.folders import File
from fedsim.data.parse_config import ParseConfig


class Input(NamedTuple):
    """One file of the reader's format, with what its place in the folder says about it."""

    path: Path
    split: str  # train, test or validation.
    client: str | None  # Its subfolder or its own name, where there are several.
    name: str  # Its path within the data, less any word for the split or the shard.
    client_from: str = ""  # Whose names the clients have: "files'" or "folders'".
    is_shard: bool = False  # Whether it is one of the pieces that a large file was cut into.
    partition: tuple[tuple[str, str], ...] = ()  # The columns that its key=value folders give.
    arrays: tuple[tuple[str, Path], ...] = ()  # The role and file of each array that goes with it.


@dataclasses.dataclass(frozen=True)
class Batch:
    """Some examples. A reader yields batches of modest size, and they are stored as they come."""

    x: Any  # An array with a row an example, or a sequence of texts.
    y: Any = None  # Whole numbers, measurements or class names. None for text.
    clients: Any = None  # One id for all, even for no examples; or an id each; or None.
    split: str = "train"


@dataclasses.dataclass(frozen=True)
class Root:
    """--data or --test_data."""

    given: Path
    path: Path  # The same, or the folder that an archive was unpacked to.
    split: str
    files: list[File]


@dataclasses.dataclass
class Build:
    config: ParseConfig
    database: sqlite3.Connection  # A reader may add tables of its own; they count in the id.
    scratch: Path  # A folder that is deleted after the build.
    previous: sqlite3.Connection | None = None  # The last build from these paths and options.
    format_was_given: bool = False  # Whether --data_format chose the reader.
    roots: list[Root] = dataclasses.field(default_factory=list)
    traits: dict[str, Any] = dataclasses.field(default_factory=dict)  # See `store.Stored`.
    notes: list[str] = dataclasses.field(default_factory=list)  # Shown to the user.
    # Completes "from ..." for the "inputs", the "label" and the "clients": 'the column "site"'.
    found_in: dict[str, str] = dataclasses.field(default_factory=dict)
    _inputs: list[Input] = dataclasses.field(default_factory=list)

    @property
    def inputs(self) -> list[Input]:
        return self._inputs

    @inputs.setter
    def inputs(self, inputs: list[Input]) -> None:
        """Also says where their clients come from. A reader that finds others says so instead."""
        self._inputs = inputs
        if kinds := sorted({one.client_from for one in inputs if one.client}):
            self.found_in["clients"] = f"the {' and '.join(kinds)} names"

    def note(self, text: str) -> None:
        """Adds a note once, however many files or clients give rise to it."""
        if text not in self.notes:
            self.notes.append(text)


class Reader(Protocol):
    """A module in this folder. It may also have `describe(database)`, for `corpus show`."""

    OPTIONS: Collection[str]  # Those of ParseConfig that it uses. The others are refused.

    def matches(self, name: str) -> bool:
        """Whether a file is in this format, by its name in lower case and without `.gz`."""

    def read(self, build: Build) -> Iterator[Batch]: ...
