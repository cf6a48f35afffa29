"""How a text table was saved: its separator, its header, and what stands above the header."""

import codecs
import collections
import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.names import fold
from fedsim.data.tables import cells, headers, spaces
from fedsim.data.tables.headers import Hints, is_number

_SAMPLE_ROWS = 100
_SEPARATORS = "\t;|,"  # A tie goes to the first, since commas may be decimal.
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?|nan", re.IGNORECASE)


class Dialect(NamedTuple):
    separator: str  # A space stands for any run of spaces and tabs.
    quoted: bool
    header: list[str] | None
    width: int
    used: int  # The width without any stray separators at the end.
    start: int  # The byte at which the data begins.
    mark: str | None
    titles: int  # The rows above the table.


class _Row(NamedTuple):
    cells: list[str]
    first_line: int
    end_line: int


def sniff(
    path: Path,
    head: bytes,
    named: Collection[str],
    *,
    header: bool | None = None,
    numbered: bool = False,
    may_be_spaced: bool = False,
) -> Dialect | None:
    """Reads the start of a file; None if it is empty. `Hints` describes what the flags say."""
    hints = Hints(header, frozenset(named), numbered)
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))
    whole = len(head) < limits.MAX_ROW_BYTES
    text = codecs.getincrementaldecoder("utf-8-sig")().decode(head, final=whole)
    if "\0" in text[:1000]:
        raise UnicodeError
    lines = io.StringIO(text, newline="").readlines()
    separator = max(_SEPARATORS, key=lambda s: _regularity(_rows(lines, s, True), s))
    rows, quoted = _rows(lines, separator, True), True
    if not rows:
        return None
    if not whole and rows[0].end_line == len(lines):
        raise InputError(f"{path} has a row over {limits.MAX_ROW_BYTES >> 20} MiB, the limit.")
    spaced = _spaced_rows(lines if whole else lines[:-1]) if may_be_spaced else []
    if spaced and _is_spaced(spaced, rows, separator, lines, hints):
        separator = " "
        rows = _without_comments(spaced, lines)
    elif line := _broken_quote(
        lines[: rows[-1 if whole or len(rows) < 2 else -2].end_line], separator
    ):
        if separator != "\t":
            raise InputError(f"{path} has a stray quote at line {line}. Double or remove it.")
        rows, quoted = _rows(lines, separator, False), False  # Much TSV knows no quoting.
    width = _width(rows)
    table = _with_short_header(rows, width, hints)
    has_header = bool(table)
    table = table or _without_title(rows, width, hints)
    first, *below = table
    has_header = has_header or headers.is_header(first.cells, [r.cells for r in below], hints)
    skipped = "".join(lines[: first.end_line if has_header else first.first_line])
    used = max(i + 1 for row in table for i, cell in enumerate(row.cells) if cell)
    return Dialect(
        separator=separator,
        quoted=quoted,
        header=first.cells if has_header else None,
        width=width,
        used=min(used, width),
        start=len(skipped.encode()) + 3 * head.startswith(codecs.BOM_UTF8),
        mark=_mark({cell for row in table for cell in row.cells}, separator),
        titles=len(rows) - len(table),
    )


def _rows(lines: list[str], separator: str, quoted: bool) -> list[_Row]:
    reader = csv.reader(
        lines, delimiter=separator, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    )

    def filled() -> Iterator[_Row]:
        start = 0
        for row in reader:
            if any(stripped := [cell.strip() for cell in row]):
                yield _Row(stripped, start, reader.line_num)
            start = reader.line_num

    return list(itertools.islice(filled(), _SAMPLE_ROWS))


def _spaced_rows(lines: list[str]) -> list[_Row]:
    rows = (_Row(spaces.split(line), index, index + 1) for index, line in enumerate(lines))
    return list(itertools.islice((row for row in rows if any(row.cells)), _SAMPLE_ROWS))


def _without_comments(rows: list[_Row], lines: list[str]) -> list[_Row]:
    """Keeps only a last comment above the data that has a name for each column, as NumPy's has."""
    data = [row for row in rows if not spaces.is_comment(lines[row.first_line])]
    if not data:
        return rows
    above = rows[: rows.index(data[0])][-1:]
    names = [r for r in above if len(r.cells) == _width(data) and not any(map(is_number, r.cells))]
    return names + data


def _is_spaced(
    spaced: list[_Row], rows: list[_Row], separator: str, lines: list[str], hints: Hints
) -> bool:
    """Whether spaces separate the cells, rather than the `separator` that gave `rows`."""
    spaced = _without_comments(spaced, lines)
    width = _width(spaced)
    body = [row.cells for row in spaced[len(spaced) > 1 :] if len(row.cells) == width]
    if width == 1 or len(body) < 0.5 * (len(spaced) - 1) or not body:
        return False
    numeric = [all(map(_PLAIN_NUMBER.fullmatch, column)) for column in zip(*body, strict=True)]
    if _width(rows) > 1:  # Decimal commas, or tabs among the spaces, may have passed for one.
        if len(spaced[0].cells) < width - 1 or len(body) < len(spaced) - 1:
            return False
        if separator == "\t":
            torn = any(re.search(r"\d +(?!\d{3}\b)[-+.]?\d", c) for c in rows[-1].cells)
            is_uneven = any(len(row.cells) != _width(rows) for row in rows[1:])
            return (torn or is_uneven) and sum(numeric) > width / 2
        is_quoted = all(lines[row.first_line].startswith('"') for row in spaced)
        if is_quoted and '" "' in lines[spaced[0].first_line]:
            return True
        return all(numeric) and sum("," in cell for cell in body[-1]) > 1
    # Otherwise the choice is between several columns and one whose cells hold spaces.
    if hints.named and hints.named <= {fold(row.cells[0]) for row in rows}:
        return False
    if hints.named and hints.named <= set(map(fold, spaced[0].cells)):
        return True
    return any(numeric) or len(body) >= len(spaced) - 1


def _width(rows: list[_Row]) -> int:
    # From the end, so that in a tie the data outvotes a title.
    return collections.Counter(len(row.cells) for row in rows[::-1]).most_common(1)[0][0]


def _regularity(rows: list[_Row], separator: str) -> float:
    if not rows or (width := _width(rows)) == 1:
        return 0.4 if separator == "," else 0  # One column, unless a separator fits most rows.
    return sum(len(row.cells) == width for row in rows) / len(rows)


def _broken_quote(lines: list[str], separator: str) -> int | None:
    reader, start = csv.reader(lines, delimiter=separator, strict=True), 0
    try:
        for _ in reader:
            start = reader.line_num
    except csv.Error:
        return start + 1
    return None


def _with_short_header(rows: list[_Row], width: int, hints: Hints) -> list[_Row]:
    """The rows from a header that is one name short, as R's is above row names. Else none."""
    start = next(index for index, row in enumerate(rows) if len(row.cells) == width)
    if not start or hints.header is False or (hints.numbered and not hints.named):
        return []
    short, *below = rows[start - 1 :]
    if len(short.cells) != width - 1 or not all(short.cells) or width < 3:
        return []
    if not any(row.cells[-1] for row in below):  # The rows end in a stray separator.
        return []
    body = [row.cells for row in below]
    is_title = headers.is_header(body[0], body[1:], Hints(named=hints.named, numbered=True))
    if is_title or not headers.is_header(short.cells, [row[1:] for row in body], hints):
        return []
    names = [row[0] for row in body]
    is_measured = any(re.fullmatch(r"-?\d*[.,]\d+", name) for name in names[:1])
    # Without row names, nothing tells which name is lacking, and the reader asks for it.
    has_row_names = len(set(names)) == len(names) and not is_measured
    header = ["", *short.cells] if has_row_names else [*short.cells, ""]
    return [short._replace(cells=header), *below]


def _without_title(rows: list[_Row], width: int, hints: Hints) -> list[_Row]:
    if hints.header is False:
        return list(itertools.dropwhile(lambda row: len(row.cells) != width, rows))
    filled = [sum(map(bool, row.cells)) for row in rows]
    usual = sorted(filled)[len(rows) // 2]
    for index, row in enumerate(rows):
        if hints.named and hints.named <= set(map(fold, row.cells)):
            return rows[index:]
    for index, row in enumerate(rows):
        # A spreadsheet pads its title with separators. Data with gaps is told by its numbers.
        has_nameless_index = not row.cells[0] and (usual > 2 or bool(hints.header))
        full = filled[index] >= usual - has_nameless_index
        if full or (len(row.cells) == width and sum(map(is_number, row.cells)) > 1):
            return rows[index:]
    return rows


def _mark(sample: set[str], separator: str) -> str | None:
    shown = [m for m, only in cells.DECIMAL.items() if any(map(re.compile(only).match, sample))]
    if len(shown) == 1:
        return shown[0]
    if separator == ";" and any("," in cell and is_number(cell) for cell in sample):
        return "comma"
    return None
