"""The results file: a bz2 CSV with a row a round."""

import bz2
import csv
import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from fedsim.base import files
from fedsim.training.outputs.output import Output
from fedsim.training.rows import Row
from fedsim.training.run_state import RunState

_FIRST_GROUPS = ("round_num", "train", "eval")  # The other columns follow in alphabetical order.


def cell(value: object) -> object:
    """Keeps a spreadsheet from taking text for a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def to_csv(rows: Iterable[Iterable[object]]) -> bytes:
    """Returns the content of a CSV file, in which text stays text."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([map(cell, row) for row in rows])
    return text.getvalue().encode()


def parse(content: bytes) -> list[Row]:
    """Reads back the content of a file of numbers."""
    lines = csv.DictReader(io.StringIO(bz2.decompress(content).decode()))
    return [{name: _number(text) for name, text in line.items() if text} for line in lines]


def read_rows(path: Path) -> list[Row]:
    """Returns the rows, or none if the file is missing or damaged."""
    try:
        return parse(path.read_bytes())
    except (OSError, ValueError, LookupError, csv.Error):
        return []


def last_row(path: Path) -> Row:
    """Returns the last row, or an empty one if the file is missing or damaged."""
    rows = read_rows(path)
    return rows[-1] if rows else {}


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


class ResultsFile(Output):
    """Each row is compressed alone and appended as a bz2 stream, so its cost never grows."""

    def __init__(self, path: Path, rows: Sequence[Row] = ()):
        """Starts the file with `rows`, if there are any, in place of whatever it held."""
        self._path = path
        self._columns: dict[str, None] = {}  # An ordered set.
        self._content = bytearray()
        self.rows: list[Row] = []
        if rows:
            self.replace(rows)

    @property
    def content(self) -> bytes:
        """What has been written, whatever has become of the file since."""
        return bytes(self._content)

    def record(self, state: RunState) -> None:
        self.add(state.row)

    def add(self, row: Row) -> None:
        """Appends a row. One with a new column has the whole file written again."""
        if not row.keys() <= self._columns.keys():
            self.replace([*self.rows, row])
            return
        stream = bz2.compress(to_csv([map(row.get, self._columns)]), compresslevel=1)
        if self._is_as_written():
            files.append(self._path, stream)
        else:
            self._overwrite(self.content + stream)
        self._content += stream
        self.rows.append(row)

    def replace(self, rows: Sequence[Row]) -> None:
        """Writes the whole file as one stream."""
        columns = dict.fromkeys(sorted({name for row in rows for name in row}, key=_position))
        content = bz2.compress(to_csv([columns, *(map(row.get, columns) for row in rows)]))
        self._overwrite(content)
        self._columns = columns
        self._content = bytearray(content)
        self.rows = list(rows)

    def _is_as_written(self) -> bool:
        """Someone may have moved or unpacked the file while the run goes on."""
        return self._path.exists() and self._path.stat().st_size == len(self._content)

    def _overwrite(self, content: bytes) -> None:
        with files.atomic(self._path) as file:
            file.write(content)


def _position(column: str) -> tuple[float, str]:
    group = column.partition("/")[0]
    rank = _FIRST_GROUPS.index(group) if group in _FIRST_GROUPS else math.inf
    return rank, column
