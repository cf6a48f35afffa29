"""Whether the quotes in a table of texts enclose cells, judging by the whole file.

A text may begin with a quote that never closes. Taken for an enclosing one, it would swallow the
rows below it, and their labels, with no error.
"""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.files import streams
from fedsim.data.tables.dialect import Dialect, long_cells_allowed


def enclose_cells(path: Path, form: Dialect) -> bool:
    """Returns False if a file with tabs has plain quotes. In any other, a stray one is refused."""
    num_rows = 0
    with long_cells_allowed():
        try:
            for row in csv.reader(_lines(path, form), delimiter=form.separator, strict=True):
                num_rows += any(map(str.strip, row))
        except csv.Error as error:
            if form.separator == "\t":
                return False
            raise InputError(
                f"{path} has a stray quote in data row {num_rows + 1}. Double or remove it."
            ) from error
    if form.separator != "\t" or form.width == 1:
        return True
    # Two stray quotes may happen to pair up, and then each line between them is a whole row.
    widths = [line.count("\t") + 1 for line in _lines(path, form) if line.strip()]
    return len(widths) == num_rows or set(widths) != {form.width}


def _lines(path: Path, form: Dialect) -> Iterator[str]:
    with streams.open_bytes(path) as stream:
        stream.read(form.start)
        with io.TextIOWrapper(stream, "utf-8", newline="") as text:
            yield from iter(lambda: text.readline(limits.MAX_ROW_BYTES), "")
