"""The results file: a bz2 CSV with a row a round."""

import bz2
import csv
import io
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.base import files

Row = dict[str, Any]


def flatten(metrics: Any, prefix: str = "") -> Row:
    """Returns nested metrics as a new flat dict of Python values, with names joined by "/"."""
    if hasattr(metrics, "_asdict"):
        metrics = metrics._asdict()
    if isinstance(metrics, Mapping):
        parts: Iterable[tuple[Any, Any]] = metrics.items()
    elif isinstance(metrics, list | tuple):
        parts = enumerate(metrics)
    else:
        value = np.asarray(metrics).tolist()
        return {prefix[:-1]: value.decode() if isinstance(value, bytes) else value}
    return {k: v for name, part in parts for k, v in flatten(part, f"{prefix}{name}/").items()}


def cell(value: Any) -> Any:
    """Keeps a spreadsheet from taking text for a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def to_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([map(cell, row) for row in rows])
    return text.getvalue().encode()


def parse(content: bytes) -> list[Row]:
    """Reads back the content of a file of numbers."""
    lines = csv.DictReader(io.StringIO(bz2.decompress(content).decode()))
    return [{name: _number(text) for name, text in line.items() if text} for line in lines]


def last_row(path: Path) -> Row:
    """Returns an empty row if the file is missing or damaged."""
    try:
        return parse(path.read_bytes())[-1]
    except (OSError, ValueError, LookupError, csv.Error):
        return {}


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


class ResultsFile:
    """Each row is compressed alone and appended as a bz2 stream, so its cost never grows."""

    def __init__(self, path: Path):
        self._path = path
        self._columns: dict[str, None] = {}
        self._content = bytearray()
        self.rows: list[Row] = []

    @property
    def content(self) -> bytes:
        return bytes(self._content)

    def add(self, row: Row) -> None:
        if not row.keys() <= self._columns.keys():
            self.replace([*self.rows, row])
            return
        stream = bz2.compress(to_csv([map(row.get, self._columns)]), compresslevel=1)
        if self._is_as_written():
            files.append(self._path, stream)
        else:
            self._publish(self.content + stream)
        self._content += stream
        self.rows.append(row)

    def replace(self, rows: list[Row]) -> None:
        """Writes the whole file as one stream."""
        columns = dict.fromkeys(sorted({name for row in rows for name in row}, key=_position))
        content = bz2.compress(to_csv([columns, *(map(row.get, columns) for row in rows)]))
        self._publish(content)
        self._columns, self._content, self.rows = columns, bytearray(content), list(rows)

    def _is_as_written(self) -> bool:
        """Someone may have moved or unpacked the file while the run goes on."""
        return self._path.exists() and self._path.stat().st_size == len(self._content)

    def _publish(self, content: bytes) -> None:
        with files.atomic(self._path) as file:
            file.write(content)


def _position(column: str) -> tuple[float, str]:
    first = ("round_num", "train", "eval")
    group = column.partition("/")[0]
    return first.index(group) if group in first else math.inf, column
