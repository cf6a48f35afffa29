"""Inlines a repository's own includes. Names are looked up in its list of files, never on disk."""

import collections
import functools
import posixpath
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from fedsim.data.source import tokens
from fedsim.data.source.outcomes import MAX_FILE_BYTES, MAX_INCLUDE_DEPTH, Rejected

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*(?P<word>include)[ \t]*["<](?P<name>[^"<>\n]+)[">]', re.M)
# An import that renames with `as` means something other than the file's text, so it stays.
_IMPORT = re.compile(
    r"""\b(?P<word>import)\s*(?:\{(?:(?!\bas\b)[^{}])*\}\s*from\s*)?"""
    r"""["'](?P<name>[^"'\n]+)["']\s*;"""
)
_STATEMENTS = {"opencl": _INCLUDE, "glsl": _INCLUDE, "solidity": _IMPORT}
_CACHED_FILES = 256  # Files share their headers, so these many stay parsed.


class _Segment(NamedTuple):
    """A file's text up to an include, or up to its end."""

    text: str
    included: str | None  # The path of the file that is included after the text.


class Includes:
    """Resolves includes among the `paths` of one repository. `read` returns a path's text."""

    def __init__(self, language: str, paths: Iterable[str], read: Callable[[str], str]):
        self._statement = _STATEMENTS.get(language)
        self._read = read
        self._paths = set(paths)
        self._paths_by_basename = collections.defaultdict(list)
        for path in sorted(self._paths):
            self._paths_by_basename[posixpath.basename(path)].append(path)
        self._segments = functools.lru_cache(_CACHED_FILES)(self._split_at_includes)

    def inline(self, path: str) -> str:
        """Returns the file's text, with each file that it reaches in place of its first include."""
        seen = {path}
        pieces = []
        size = 0

        def visit(path: str, depth: int) -> None:
            nonlocal size
            if depth > MAX_INCLUDE_DEPTH:
                raise Rejected("nested too deeply", f"over {MAX_INCLUDE_DEPTH} levels of includes")
            for text, included in self._segments(path):
                pieces.append(text)
                size += len(text)
                if size > MAX_FILE_BYTES:
                    raise Rejected("too large", f"over {MAX_FILE_BYTES >> 20} MiB with includes")
                if included and included not in seen:
                    seen.add(included)
                    visit(included, depth + 1)
            if depth > 0 and not pieces[-1].endswith("\n"):
                pieces.append("\n")

        visit(path, 0)
        return "".join(pieces)

    def _split_at_includes(self, path: str) -> list[_Segment]:
        """Splits a file at each include of another of the repository's files."""
        text = self._read(path)
        matches = list(self._statement.finditer(text)) if self._statement else []
        if not matches:
            return [_Segment(text, None)]
        code = tokens.code_only(text)
        segments = []
        start = 0
        for match in matches:
            if code[match.start("word")] == " ":  # It is within a comment or a string.
                continue
            if included := self._resolve(match["name"], path):
                segments.append(_Segment(text[start : match.start()], included))
                start = match.end()
        segments.append(_Segment(text[start:], None))
        return segments

    def _resolve(self, name: str, includer: str) -> str | None:
        """Returns the path that an include names, or None if it is not in the repository.

        A file beside the includer wins. Otherwise any folder will do, the nearest first, since
        the -I flags of the repository's build are unknown.
        """
        name = posixpath.normpath(name.replace("\\", "/"))
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), name))
        if beside in self._paths:
            return beside

        def distance(path: str) -> tuple[int, int]:
            shared_prefix = posixpath.commonpath([path, includer])
            return -len(shared_prefix), path.count("/")

        candidates = [
            path
            for path in self._paths_by_basename.get(posixpath.basename(name), ())
            if path != includer and f"/{path}".endswith(f"/{name}")
        ]
        return min(candidates, key=distance, default=None)
