"""absl's flagfiles, as people save and type them."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from fedsim.base.errors import InputError
from fedsim.base.files import read_text

MAX_FILES = 100

# `--name=value`, but also with a space for the sign or around it.
_FLAG = re.compile(r"(--?\w+)(?:(?:\s*=|\s)(.*))?")
# Text in quotes, which is passed over; or the start of another flag or of a comment.
_MARKS = re.compile(
    r"""(?<=[=\s]) (?: "[^"]*" | '[^']*' ) (?=\s|$)
    | \s (?: (?P<flag> --[A-Za-z] | -[A-Za-z]\w*= )
           | (?P<comment> (?:\#+|//) (?:\s|$) )
           | (?P<unclear> \# ) )""",
    re.VERBOSE,
)


def expand(arguments: Iterable[str]) -> list[str]:
    """Replaces each `--flagfile=PATH` by the flags in that file."""
    pending = list(arguments)[::-1]  # A stack, with the next argument last.
    expanded = []
    files = 0
    while pending:
        argument = pending.pop()
        name, has_value, path = argument.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            expanded.append(argument)
            continue
        if not has_value and pending:
            path = pending.pop()
        files += 1
        if files > MAX_FILES:
            raise InputError(f"More than {MAX_FILES} flagfiles. Does {path} include itself?")
        pending += _read(Path(path).expanduser())[::-1]
    return expanded


def _read(path: Path) -> list[str]:
    found = []
    lines = [line.strip() for line in read_text("flagfile", path).splitlines()]
    for number, line in enumerate(lines, 1):
        if not line or line.startswith(("#", "//")):
            continue
        where = f"--flagfile: line {number} of {path}"
        for flag in _flags_on(line, where):
            match = _FLAG.fullmatch(flag)
            if not match:
                raise InputError(
                    f"{where} is not a flag: {line[:60]!r}. "
                    "Write one --name=value a line, and start comments with #."
                )
            name, value = match.groups()
            found.append(name if value is None else f"{name}={_unquote(value.strip())}")
    return found


def _flags_on(line: str, where: str) -> list[str]:
    """Cuts a line before each further flag, and ends it at a comment, except within quotes."""
    starts = [0]
    end = len(line)
    for mark in _MARKS.finditer(line):
        if mark["flag"]:
            starts.append(mark.start())
        elif mark["comment"]:
            end = mark.start()
            break
        elif mark["unclear"]:
            raise InputError(
                f"{where} has {line[mark.start() :].strip()[:30]!r}, which may be a comment or a "
                "part of the value. Put a space after the #, or put the value in quotes."
            )
    flags = [line[start:stop] for start, stop in itertools.pairwise([*starts, end])]
    return [flag.strip().removesuffix("\\").rstrip() for flag in flags]  # As pasted from a shell.


def line_for(name: str, value: str) -> str:
    """Returns a line that `expand` reads back as just this value."""
    if value == value.strip(" \"'\\") and not _MARKS.search(value):
        return f"--{name}={value}"
    quote = "'" if '"' in value else '"'
    return f"--{name}={quote}{value}{quote}"


def _unquote(value: str) -> str:
    is_quoted = len(value) > 1 and value[0] in "\"'" and value[0] == value[-1]
    return value[1:-1] if is_quoted else value
