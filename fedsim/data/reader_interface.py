"""What a reader is, what it is given, and what it gives back.

To add a format, write one file in `readers/` with a subclass of `Reader`, and give the file's name
a line in `readers.READERS`. tests/data/readers/test_contract.py then checks it. `readers/jsonl.py`
shows a reader of tables, and `readers/hdf5.py` one of named arrays.

A reader only parses. Archives, train and test folders, a client for each file, the cache and the
partitions are all done for it. Its numbers are scaled only if --scaling asks, unless it reads a
table through `data/tables`.
"""

import contextlib
import csv
import dataclasses
import sqlite3
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from fedsim.data.file_finder import FileFinder, Input, Root
from fedsim.data.parse_config import ParseConfig
from fedsim.data.store.stored import Details, Traits

if TYPE_CHECKING:
    import pyarrow as pa

Options = Mapping[str, object]  # Flags by their names, as `ReadConfig` takes them.
# Integers for class numbers, floats for measurements, class names, or a row of numbers for each.
LabelValues: TypeAlias = "np.ndarray | Sequence[str] | pa.Array"


class Reader(FileFinder):
    """Reads one format. A subclass sets `suffixes`, and defines `read` and `write_examples`.

    If a suffix is not enough to tell the format's files, see `FileFinder`.
    """

    # The fields of `ParseConfig` that `read` uses. Any other is refused if it is set.
    options: Collection[str] = ()

    def read(self, build: "Build") -> Iterator["Batch"]:
        """Yields the examples in the files `build.inputs`, and fills in `build.found_in`.

        Each file has a `path`, and the `split` and `client` that its name and folder give it.
        Open it with `streams.open_bytes` or `streams.read_text`, within `streams.reading`. A
        `ValueError` raised there becomes a message that names the file.
        """
        raise NotImplementedError(f"Add `def read(self, build)` to {type(self).__name__}.")

    def write_examples(self, folder: Path, examples: Sequence["Example"]) -> Options | None:
        """Writes these examples in this format, for the contract tests to read back.

        If the format has no place for a client's id, write a file for each client, named after it.
        Returns the options that reading the folder needs, if it needs any.
        """
        raise NotImplementedError(
            f"Add `def write_examples(self, folder, examples)` to {type(self).__name__}. It writes "
            "each example's client, value and label into the folder, in the reader's format, for "
            "the contract tests to read back."
        )

    def describe(self, database: sqlite3.Connection) -> dict[str, str]:
        """Returns facts for `fedsim corpus show`, from any tables that `read` added."""
        return {}


@dataclasses.dataclass(frozen=True)
class Batch:
    """Some examples. Batches are stored as they come, so a large file should give several."""

    # A row for each example, as float32 or as uint8 pixels; or a text for each. The rows of every
    # batch, from every file, must have one shape.
    x: "np.ndarray | Sequence[str]"
    # The labels, or those of several targets by their names. None for text that is its own label.
    y: "LabelValues | Mapping[str, LabelValues] | None" = None
    # One id for all the examples, or an id for each, or None if they have no clients.
    clients: "str | Sequence[str] | pa.Array | None" = None
    split: str = "train"  # train, test or validation.
    # What `sample_weights.checked` returned, for --weight_column.
    weights: np.ndarray | None = None

    @classmethod
    def empty(cls, client: str | None, split: str) -> "Batch":
        """Returns a batch that says that a client exists, even if it has no examples."""
        return cls([], None, client, split)


@dataclasses.dataclass
class Build:
    """What a reader is given while one corpus is built. Most need only the first four fields."""

    config: ParseConfig
    inputs: list[Input]  # The files to read, those for training first.
    # Where the "inputs" and the "label" are, in words that follow "from": 'the column "y"'.
    # The "clients" are filled in already if they are files or folders.
    found_in: dict[str, str]
    notes: list[str]  # What was guessed or left out, which the user is shown.

    roots: list[Root]  # --data and --test_data, with all their files.
    format_was_given: bool  # Whether --data_format chose the reader.
    scratch: Path  # A folder that is deleted after the build.
    database: sqlite3.Connection  # A reader may add tables of its own; they count in the id.
    previous: sqlite3.Connection | None = None  # The last build from these paths and options.
    traits: Traits = dataclasses.field(default_factory=lambda: Traits())
    details: Details = dataclasses.field(default_factory=lambda: Details())

    def note(self, text: str) -> None:
        """Adds a note once, however many files or clients give rise to it."""
        if text not in self.notes:
            self.notes.append(text)


@contextlib.contextmanager
def without_corpus(config: ParseConfig) -> Iterator[Build]:
    """Yields a `Build` that has no files yet, for reading data that is not to be stored."""
    with (
        tempfile.TemporaryDirectory(prefix="fedsim-") as scratch,
        contextlib.closing(sqlite3.connect(":memory:")) as database,
    ):
        yield Build(
            config,
            inputs=[],
            found_in={},
            notes=[],
            roots=[],
            format_was_given=False,
            scratch=Path(scratch),
            database=database,
        )


class Example(NamedTuple):
    """An example for `Reader.write_examples`. Each client's examples come together."""

    client: str
    value: int  # Its one input, from 0 to 255. Any further inputs must be 0.
    label: int  # 0 and 1 by turns.

    @property
    def text(self) -> str:
        """What a format of text holds in place of the value and the label."""
        return f"value = {self.value}\nlabel = {self.label}\n"


def by_client(examples: Sequence[Example]) -> dict[str, list[Example]]:
    """Groups examples by their client, for `Reader.write_examples`."""
    groups: dict[str, list[Example]] = {}
    for example in examples:
        groups.setdefault(example.client, []).append(example)
    return groups


def write_client_ids(folder: Path, examples: Sequence[Example]) -> Options:
    """Writes the examples' clients as a table beside the folder, and returns its options."""
    path = folder.parent / "ids.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("who", "value", "label"), *examples])
    return {"client_ids": [path], "client_column": "who"}
