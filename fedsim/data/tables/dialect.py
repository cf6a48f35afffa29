"""Finds out how a text table was saved: its separator, its header, and what stands above that."""

import codecs
import collections
import contextlib
import csv
import io
import itertools
import re
import threading
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.names import fold
from fedsim.data.tables import cells, headers, spaces
from fedsim.data.tables.headers import Hints, is_number

_SAMPLE_ROWS = 100
_CHARACTERS_CHECKED_FOR_NUL = 1000
_SEPARATORS = "\t;|,"  # A tie goes to the first, since commas may be decimal.
_ONE_COLUMN_SCORE = 0.4  # A separator must fit more than this share of rows to beat one column.
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?|nan", re.IGNORECASE)
_FRACTION = re.compile(r"-?\d*[.,]\d+")
# Two numbers with spaces between them, unless those group thousands, as in 1 250.
_TWO_NUMBERS = re.compile(r"\d +(?!\d{3}\b)[-+.]?\d")
_FIELD_LIMIT_LOCK = threading.Lock()


class Dialect(NamedTuple):
    """What a parser must know to read a text table."""

    separator: str  # A space stands for any run of spaces and tabs.
    quoted: bool  # Whether quotes enclose cells, or are ordinary characters.
    header: list[str] | None
    width: int  # The number of cells in a row.
    used: int  # The width without any stray separators at the end.
    start: int  # The byte at which the data begins.
    mark: str | None  # The decimal mark that the first rows suggest.
    titles: int  # The number of rows above the table.


class _Row(NamedTuple):
    """A row that is not blank. It was read from `lines[first_line:end_line]`."""

    cells: list[str]
    first_line: int
    end_line: int


class _Sample(NamedTuple):
    """The first rows of a file, and how they were split into cells."""

    rows: list[_Row]
    separator: str
    quoted: bool = True


def sniff(
    path: Path,
    head: bytes,
    named: Collection[str],
    *,
    header: bool | None = None,
    numbered: bool = False,
    may_be_spaced: bool = False,
) -> Dialect | None:
    """Returns the dialect of a file whose first bytes are `head`, or None if the file is empty.

    `head` is the whole file, or else its first limits.MAX_ROW_BYTES bytes. `named`, `header` and
    `numbered` are what the flags say, as in `Hints`. Spaces are taken for the separator only if
    `may_be_spaced` is set.
    """
    hints = Hints(header, frozenset(named), numbered)
    is_whole_file = len(head) < limits.MAX_ROW_BYTES
    lines = _decode_lines(head, is_whole_file)
    with long_cells_allowed():
        sample = _read_sample(path, lines, is_whole_file, may_be_spaced, hints)
    if sample is None:
        return None

    width = _usual_width(sample.rows)
    table, has_header = _find_table(sample.rows, width, hints)
    first_row = table[0]
    first_data_line = first_row.end_line if has_header else first_row.first_line
    start = len("".join(lines[:first_data_line]).encode())
    if head.startswith(codecs.BOM_UTF8):
        start += len(codecs.BOM_UTF8)
    last_filled = max(index for row in table for index, cell in enumerate(row.cells) if cell)
    return Dialect(
        separator=sample.separator,
        quoted=sample.quoted,
        header=first_row.cells if has_header else None,
        width=width,
        used=min(last_filled + 1, width),
        start=start,
        mark=_decimal_mark({cell for row in table for cell in row.cells}, sample.separator),
        titles=len(sample.rows) - len(table),
    )


def _decode_lines(head: bytes, is_whole_file: bool) -> list[str]:
    text = codecs.getincrementaldecoder("utf-8-sig")().decode(head, final=is_whole_file)
    if "\0" in text[:_CHARACTERS_CHECKED_FOR_NUL]:  # The file is binary, or in UTF-16.
        raise UnicodeError
    return io.StringIO(text, newline="").readlines()


@contextlib.contextmanager
def long_cells_allowed() -> Iterator[None]:
    """Raises the csv module's limit on a cell for a while, since the whole process shares it."""
    with _FIELD_LIMIT_LOCK:
        before = csv.field_size_limit()
        csv.field_size_limit(max(before, limits.MAX_ROW_BYTES))
        try:
            yield
        finally:
            csv.field_size_limit(before)


def _read_sample(
    path: Path, lines: list[str], is_whole_file: bool, may_be_spaced: bool, hints: Hints
) -> _Sample | None:
    """Splits the first rows by the separator and the quoting that fit them best."""
    candidates = (_Sample(_split_rows(lines, separator), separator) for separator in _SEPARATORS)
    sample = max(candidates, key=_regularity)
    if not sample.rows:
        return None
    if not is_whole_file and sample.rows[0].end_line == len(lines):
        raise InputError(f"{path} has a row over {limits.MAX_ROW_BYTES >> 20} MiB, the limit.")

    # Unless the whole file was read, its last line and its last row may be cut short.
    if may_be_spaced:
        spaced_rows = _split_at_spaces(lines if is_whole_file else lines[:-1])
        if spaced_rows and _spaces_fit_better(spaced_rows, sample, lines, hints):
            return _Sample(spaced_rows, " ")

    whole_rows = sample.rows if is_whole_file or len(sample.rows) == 1 else sample.rows[:-1]
    line_number = _line_with_stray_quote(lines[: whole_rows[-1].end_line], sample.separator)
    if line_number is None:
        return sample
    if sample.separator != "\t":
        raise InputError(f"{path} has a stray quote at line {line_number}. Double or remove it.")
    # Many programs write TSV with no quoting.
    return _Sample(_split_rows(lines, "\t", quoted=False), "\t", quoted=False)


def _split_rows(lines: list[str], separator: str, quoted: bool = True) -> list[_Row]:
    reader = csv.reader(
        lines, delimiter=separator, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    )
    rows = []
    first_line = 0
    for row in reader:
        stripped = [cell.strip() for cell in row]
        if any(stripped):
            rows.append(_Row(stripped, first_line, reader.line_num))
            if len(rows) == _SAMPLE_ROWS:
                break
        first_line = reader.line_num
    return rows


def _usual_width(rows: list[_Row]) -> int:
    # The count starts from the end, so that in a tie the data outvotes a title.
    counts = collections.Counter(len(row.cells) for row in reversed(rows))
    [(width, _)] = counts.most_common(1)
    return width


def _regularity(sample: _Sample) -> float:
    """Scores a separator by the share of rows to which it gives the usual width."""
    width = _usual_width(sample.rows) if sample.rows else 1
    if width == 1:  # A table of one column is read as if it had commas.
        return _ONE_COLUMN_SCORE if sample.separator == "," else 0
    return sum(len(row.cells) == width for row in sample.rows) / len(sample.rows)


def _line_with_stray_quote(lines: list[str], separator: str) -> int | None:
    """Returns the line, counted from 1, on which the first badly quoted row starts."""
    reader = csv.reader(lines, delimiter=separator, strict=True)
    good_lines = 0
    try:
        for _ in reader:
            good_lines = reader.line_num
    except csv.Error:
        return good_lines + 1
    return None


def _split_at_spaces(lines: list[str]) -> list[_Row]:
    """Returns the first rows as if spaces separated the cells.

    Comments are left out, except for a header in a comment, as NumPy writes it.
    """
    every_row = (_Row(spaces.split(line), index, index + 1) for index, line in enumerate(lines))
    rows = list(itertools.islice((row for row in every_row if any(row.cells)), _SAMPLE_ROWS))
    data = [row for row in rows if not spaces.is_comment(lines[row.first_line])]
    if not data:
        return rows
    comments_above = rows[: rows.index(data[0])]
    if comments_above:
        comment = comments_above[-1]
        if len(comment.cells) == _usual_width(data) and not any(map(is_number, comment.cells)):
            return [comment, *data]
    return data


def _spaces_fit_better(spaced: list[_Row], other: _Sample, lines: list[str], hints: Hints) -> bool:
    """Returns whether spaces separate the cells, as in `spaced`, and not what `other` assumes."""
    width = _usual_width(spaced)
    first_row = spaced[0]
    rows_below = len(spaced) - 1
    # The first row may be a header, so it is left out of the body unless it is the only row.
    body = [row.cells for row in spaced[1:] or spaced if len(row.cells) == width]
    if width == 1 or not body or len(body) < rows_below / 2:
        return False
    is_regular = len(body) >= rows_below
    is_numeric = [all(map(_PLAIN_NUMBER.fullmatch, column)) for column in zip(*body, strict=True)]

    other_width = _usual_width(other.rows)
    if other_width == 1:  # The choice is between several columns and one whose cells hold spaces.
        if _has_named_columns([row.cells[0] for row in other.rows], hints):
            return False
        return _has_named_columns(first_row.cells, hints) or any(is_numeric) or is_regular

    # Tabs among the spaces, or decimal commas, may have passed for the other separator.
    if len(first_row.cells) < width - 1 or not is_regular:
        return False
    if other.separator == "\t":
        joins_numbers = any(map(_TWO_NUMBERS.search, other.rows[-1].cells))
        is_uneven = any(len(row.cells) != other_width for row in other.rows[1:])
        return (joins_numbers or is_uneven) and sum(is_numeric) > width / 2
    starts_with_quotes = all(lines[row.first_line].startswith('"') for row in spaced)
    if starts_with_quotes and '" "' in lines[first_row.first_line]:  # R saves a table so.
        return True
    decimal_commas = sum("," in cell for cell in body[-1])
    return all(is_numeric) and decimal_commas > 1


def _has_named_columns(names: list[str], hints: Hints) -> bool:
    """Returns whether the flags name columns, and all of those are among `names`."""
    return bool(hints.named) and hints.named <= set(map(fold, names))


def _find_table(rows: list[_Row], width: int, hints: Hints) -> tuple[list[_Row], bool]:
    """Returns the rows below any title, and whether the first of them is a header."""
    if table := _table_with_short_header(rows, width, hints):
        return table, True
    table = _without_title(rows, width, hints)
    first, *below = [row.cells for row in table]
    return table, headers.is_header(first, below, hints)


def _table_with_short_header(rows: list[_Row], width: int, hints: Hints) -> list[_Row] | None:
    """Looks for a header that is one name short, as R writes it above a column of row names.

    Returns the rows from that header on, with an empty name added to it, or None.
    """
    if hints.header is False or (hints.numbered and not hints.named):
        return None
    first_full_row = next(index for index, row in enumerate(rows) if len(row.cells) == width)
    if first_full_row == 0:
        return None
    header, *below = rows[first_full_row - 1 :]
    if len(header.cells) != width - 1 or len(header.cells) < 2 or not all(header.cells):
        return None
    body = [row.cells for row in below]
    if not any(row[-1] for row in body):  # The rows merely end in a stray separator.
        return None
    if headers.is_header(body[0], body[1:], Hints(named=hints.named, numbered=True)):
        return None  # The short row is a title above the real header.
    if not headers.is_header(header.cells, [row[1:] for row in body], hints):
        return None
    first_column = [row[0] for row in body]
    is_distinct = len(set(first_column)) == len(first_column)
    has_row_names = is_distinct and not _FRACTION.fullmatch(first_column[0])
    # Without row names, nothing tells which name is lacking, and the reader asks for it.
    names = ["", *header.cells] if has_row_names else [*header.cells, ""]
    return [header._replace(cells=names), *below]


def _without_title(rows: list[_Row], width: int, hints: Hints) -> list[_Row]:
    """Drops the rows that stand above the header, or above the data if there is no header."""
    if hints.header is False:
        return list(itertools.dropwhile(lambda row: len(row.cells) != width, rows))
    for index, row in enumerate(rows):
        if _has_named_columns(row.cells, hints):
            return rows[index:]
    # A spreadsheet pads its title with separators, so only the cells that are filled count.
    filled_counts = [sum(map(bool, row.cells)) for row in rows]
    usual_count = sorted(filled_counts)[len(rows) // 2]
    for index, row in enumerate(rows):
        has_nameless_index = not row.cells[0] and (usual_count > 2 or bool(hints.header))
        needed_count = usual_count - 1 if has_nameless_index else usual_count
        if filled_counts[index] >= needed_count:
            return rows[index:]
        is_data_with_gaps = len(row.cells) == width and sum(map(is_number, row.cells)) > 1
        if is_data_with_gaps:
            return rows[index:]
    return rows


def _decimal_mark(sample: set[str], separator: str) -> str | None:
    proven = [
        mark
        for mark, proof in cells.PROVES_DECIMAL.items()
        if any(map(re.compile(proof).match, sample))
    ]
    if len(proven) == 1:
        return proven[0]
    # A sheet is saved with semicolons because its commas are taken.
    if separator == ";" and any("," in cell and is_number(cell) for cell in sample):
        return "comma"
    return None
