"""Telling a text file of numbers from one of prose, by its first lines."""

import re
from pathlib import Path

from fedsim.data.files import streams

_HEAD_BYTES = 1 << 15
_SEPARATORS = re.compile(r"[\s,;|]+")
_NUMBER = re.compile(r'"?([-+]?(\d+(\.\d*)?|\.\d+)([ed][-+]?\d+)?|[-+]?inf|nan?|\?)"?', re.I)
_QUOTED = re.compile(r'"[^"\d\s][^"]*"')
_FEW_LINES = 5


def first_lines(path: Path) -> list[str]:
    with streams.reading(path, "text"), streams.open_bytes(path) as file:
        head = file.read(_HEAD_BYTES)
    return _lines(head.decode("utf-8-sig", "replace"))


def holds_numbers(path: Path) -> bool:
    return is_numbers("\n".join(first_lines(path)))


def is_numbers(text: str) -> bool:
    """A header, and a word here and there, are allowed."""
    lines = _lines(text[:_HEAD_BYTES])
    cells = [cell for line in lines[1:] or lines for cell in split(line)][:500]
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return bool(cells) and (numbers >= 0.75 * len(cells) or _has_number_columns(lines[1:]))


def _has_number_columns(lines: list[str]) -> bool:
    """Whether the lines are of one width, with numbers alone in at least half of the columns."""
    rows = [split(_QUOTED.sub("word", line)) for line in lines]
    if len(rows) < _FEW_LINES or len(set(map(len, rows))) > 1 or len(rows[0]) < 3:
        return False
    numeric = [all(map(_NUMBER.fullmatch, column)) for column in zip(*rows, strict=True)]
    return sum(numeric) >= len(numeric) / 2


def split(line: str) -> list[str]:
    return list(filter(None, _SEPARATORS.split(line)))


def _lines(text: str) -> list[str]:
    """The first few, without blank ones and the comments that `np.savetxt` writes."""
    return [line for line in text.splitlines() if line.strip() and not line.startswith("#")][:20]
