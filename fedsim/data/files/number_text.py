"""Telling a text file of numbers from one of prose, by its first lines."""

import re
from pathlib import Path

from fedsim.data.files import streams

_HEAD_BYTES = 1 << 15
_SEPARATORS = re.compile(r"[\s,;|]+")
_NUMBER = re.compile(r'"?([-+]?(\d+(\.\d*)?|\.\d+)([ed][-+]?\d+)?|[-+]?inf|nan?|\?)"?', re.I)
_QUOTED = re.compile(r'"[^"\d\s][^"]*"')

_SAMPLE_LINES = 20
_SAMPLE_CELLS = 500
_NUMERIC_SHARE = 0.75  # Of the cells, in a file of numbers.
# A table that mixes numbers with words is known for one only if it is at least this large.
_FEWEST_LINES = 5
_FEWEST_COLUMNS = 3


def first_lines(path: Path) -> list[str]:
    """Returns a file's first few lines, without blank ones and comments."""
    with streams.reading(path, "text"), streams.open_bytes(path) as file:
        head = file.read(_HEAD_BYTES)
    return _sample_lines(head.decode("utf-8-sig", "replace"))


def holds_numbers(path: Path) -> bool:
    """Returns whether a file begins as a table of numbers does."""
    return is_numbers("\n".join(first_lines(path)))


def is_numbers(text: str) -> bool:
    """Returns whether text begins as a table of numbers, perhaps with a header and a few words."""
    lines = _sample_lines(text[:_HEAD_BYTES])
    below_header = lines[1:]
    cells = [cell for line in below_header or lines for cell in split(line)][:_SAMPLE_CELLS]
    if not cells:
        return False
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return numbers >= _NUMERIC_SHARE * len(cells) or _has_number_columns(below_header)


def split(line: str) -> list[str]:
    """Cuts a line into cells at spaces and at any of the usual separators."""
    return [cell for cell in _SEPARATORS.split(line) if cell]


def _has_number_columns(lines: list[str]) -> bool:
    """Whether the lines are of one width, with numbers alone in at least half of the columns."""
    rows = [split(_QUOTED.sub("word", line)) for line in lines]
    widths = {len(row) for row in rows}
    if len(rows) < _FEWEST_LINES or len(widths) > 1 or min(widths) < _FEWEST_COLUMNS:
        return False
    is_numeric = [all(map(_NUMBER.fullmatch, column)) for column in zip(*rows, strict=True)]
    return sum(is_numeric) >= len(is_numeric) / 2


def _sample_lines(text: str) -> list[str]:
    # `np.savetxt` writes its header as a comment.
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    return lines[:_SAMPLE_LINES]
