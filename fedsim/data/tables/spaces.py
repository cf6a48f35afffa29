"""Tables whose cells are separated by runs of spaces or tabs, as NumPy, R and Fortran save them."""

import io
import re
from pathlib import Path
from typing import IO

from fedsim.base.errors import InputError
from fedsim.data import limits

# R puts a backslash before a quote within quotes, or doubles it.
_CELL = re.compile(r'"(?:\\.|""|[^"\\])*"(?![^ \t\r\n])|[^ \t\r\n]+')
_COMMENT = re.compile(r"\s*#\s")


def split(line: str) -> list[str]:
    """Returns the cells of a line, or the words of a comment, which may be NumPy's header."""
    if is_comment(line):
        line = line.lstrip().removeprefix("#")
    return [_unquoted(cell) if _is_quoted(cell) else cell for cell in _CELL.findall(line)]


def is_comment(line: str) -> bool:
    """Returns whether a line starts with # and a space. A # by itself may start a cell."""
    return _COMMENT.match(line) is not None


def to_tabs(source: IO[bytes], sink: IO[bytes], path: Path) -> None:
    """Copies the table at `path` with one tab between cells, which Arrow can parse."""
    limit = limits.MAX_ROW_BYTES
    with io.TextIOWrapper(source, "utf-8") as text:
        lines = iter(lambda: text.readline(limit + 1), "")
        for number, line in enumerate(lines, 1):
            if len(line) > limit:
                raise InputError(f"{path} has a row over {limit >> 20} MiB, the limit.")
            if is_comment(line):
                continue
            if '"' not in line:
                sink.write(b"\t".join(line.encode().split()) + b"\n")
                continue
            if _has_stray_quote(line):
                raise InputError(f"{path} has a stray quote in data row {number}. Remove it.")
            quoted = ('"' + cell.replace('"', '""') + '"' for cell in split(line))
            sink.write("\t".join(quoted).encode() + b"\n")


def _has_stray_quote(line: str) -> bool:
    return any(cell.startswith('"') and not _is_quoted(cell) for cell in _CELL.findall(line))


def _is_quoted(cell: str) -> bool:
    return len(cell) > 1 and cell.startswith('"') and cell.endswith('"')


def _unquoted(cell: str) -> str:
    return re.sub(r'\\"|""', '"', cell[1:-1])
