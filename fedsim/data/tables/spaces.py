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
    """The cells of a line. NumPy starts its header with #."""
    found = _CELL.findall(line.lstrip().removeprefix("#") if is_comment(line) else line)
    return [_unquoted(cell) if _is_quoted(cell) else cell for cell in found]


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def to_tabs(source: IO[bytes], sink: IO[bytes], path: Path) -> None:
    """Writes the rows again with one tab between cells, which Arrow can parse."""
    limit = limits.MAX_ROW_BYTES
    with io.TextIOWrapper(source, "utf-8") as lines:
        for number, line in enumerate(iter(lambda: lines.readline(limit + 1), ""), 1):
            if len(line) > limit:
                raise InputError(f"{path} has a row over {limit >> 20} MiB, the limit.")
            if is_comment(line):
                continue
            if '"' not in line:
                sink.write(b"\t".join(line.encode().split()) + b"\n")
                continue
            if any(cell[0] == '"' and not _is_quoted(cell) for cell in _CELL.findall(line)):
                raise InputError(f"{path} has a stray quote in data row {number}. Remove it.")
            quoted = ('"' + cell.replace('"', '""') + '"' for cell in split(line))
            sink.write("\t".join(quoted).encode() + b"\n")


def _is_quoted(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"'


def _unquoted(cell: str) -> str:
    return re.sub(r'\\"|""', '"', cell[1:-1])
