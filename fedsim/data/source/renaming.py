"""Renames what a file declares: functions to A, B, ... and variables to a, b, ...

A name gets one new name within a function, or within the whole file if it is used outside the
functions that declare it. Macros therefore keep working, and need not be expanded.
"""

import bisect
import builtins
import collections
import itertools
import re
import string
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tree_sitter import Node

from fedsim.data.source import declarations, syntax, tokens
from fedsim.data.source.languages import LANGUAGES
from fedsim.data.source.tokens import Identifier

_FILE_SCOPE = -1  # The scope of whatever is in no function.
_SPECIAL_NAME = re.compile(r"gl_\w+|__\w+__|main|_|cls")
_MEMBER_OPERATOR = re.compile(r"(?:\.|(?<!-)->)\s*")
_START_OF_CALL = re.compile(r"\s*\(")
_PASTED_BY_MACRO = re.compile(r"\b(\w+)\s*(?=##)|##\s*(\w+)")
# Short enough to come up as new names, and built in to OpenCL, GLSL or Solidity's assembly.
_SHORT_BUILTINS = {"abs", "add", "all", "and", "any", "asm", "eq", "gt", "lt", "of", "or", "pc"}


class _Symbol(NamedTuple):
    """A name within a function, or within the whole file."""

    scope: int
    name: str


def rename(text: str, language: str) -> str:
    """Returns the text with short new names for the functions and variables that it declares."""
    file = _ParsedFile(text, language)
    declared_names = file.functions | {variable.name for variable in file.variables}
    renamed = {name for name in declared_names - file.kept if not _SPECIAL_NAME.fullmatch(name)}
    unchanged = {use.name for use in file.uses} - renamed
    taken = file.kept | unchanged | _SHORT_BUILTINS

    uses = [use for use in file.uses if use.name in renamed]
    symbols = file.resolve(uses)
    new_names = _choose_names(symbols, file.functions, taken)

    pieces = []
    end = 0
    for use, symbol in zip(uses, symbols, strict=True):
        pieces.append(text[end : use.offset])
        pieces.append(new_names[symbol])
        end = use.offset + len(use.name)
    pieces.append(text[end:])
    return "".join(pieces)


class _ParsedFile:
    """What a file declares, where it uses names, and which names must stay as they are."""

    def __init__(self, text: str, language: str):
        self._text = text
        captured = syntax.captures(text, language, declarations.QUERIES[language])
        self._scope_bounds = _outermost_bounds(captured["scope"])
        self.functions = {self._name_of(node) for node in captured["function"]}
        self.variables = {
            _Symbol(self._scope_at(node.start_byte), self._name_of(node))
            for node in captured["variable"]
        }
        self.kept = {self._name_of(node) for node in captured["keep"]}
        self.kept.update(LANGUAGES[language].words)
        # The uses are all occurrences of names, declarations included, but not those of members.
        if language == "python":
            self.uses = self._python_uses(captured["name"], captured["member"])
            self.kept.update(dir(builtins))
        else:
            self.uses = self._c_family_uses()
            self.kept.update(itertools.chain.from_iterable(_PASTED_BY_MACRO.findall(text)))
            # A variable may share its name with a built-in function.
            self.kept.update(self._called_names() - self.functions)

    def resolve(self, uses: list[Identifier]) -> list[_Symbol]:
        """Returns the symbol that each use stands for."""
        symbols = [_Symbol(self._scope_at(use.offset), use.name) for use in uses]
        file_wide = set(self.functions)
        for symbol in symbols:
            if symbol.scope == _FILE_SCOPE or symbol not in self.variables:
                file_wide.add(symbol.name)
        return [
            _Symbol(_FILE_SCOPE, symbol.name) if symbol.name in file_wide else symbol
            for symbol in symbols
        ]

    def _python_uses(self, names: list[Node], members: list[Node]) -> list[Identifier]:
        member_offsets = {node.start_byte for node in members}
        return [
            Identifier(node.start_byte, self._name_of(node))
            for node in names
            if node.start_byte not in member_offsets
        ]

    def _c_family_uses(self) -> list[Identifier]:
        """Asks the lexer, which unlike the parser also sees the names within macros."""
        code = tokens.code_only(self._text)
        member_offsets = {match.end() for match in _MEMBER_OPERATOR.finditer(code)}
        return [use for use in tokens.identifiers(self._text) if use.offset not in member_offsets]

    def _called_names(self) -> set[str]:
        return {
            use.name
            for use in self.uses
            if _START_OF_CALL.match(self._text, use.offset + len(use.name))
        }

    def _scope_at(self, offset: int) -> int:
        """Returns a number for the outermost function around an offset, or _FILE_SCOPE."""
        bounds_before = bisect.bisect_right(self._scope_bounds, offset)
        is_in_function = bounds_before % 2 == 1
        return bounds_before if is_in_function else _FILE_SCOPE

    def _name_of(self, node: Node) -> str:
        return self._text[node.start_byte : node.end_byte]


def _outermost_bounds(functions: list[Node]) -> list[int]:
    """Returns the start and the end of each function that is within no other, as a rising list."""
    bounds: list[int] = []
    for node in functions:
        if not bounds or node.start_byte >= bounds[-1]:
            bounds += [node.start_byte, node.end_byte]
    return bounds


def _choose_names(
    symbols: list[_Symbol], functions: Collection[str], taken: Collection[str]
) -> dict[_Symbol, str]:
    """Returns a new name for each symbol, in the order of their first uses."""
    function_names = _unused_names(string.ascii_uppercase, taken)
    variable_names = _unused_names(string.ascii_lowercase, taken)
    symbols_by_scope = collections.defaultdict(list)
    for symbol in dict.fromkeys(symbols):
        symbols_by_scope[symbol.scope].append(symbol)

    new_names = {}
    for symbol in symbols_by_scope.pop(_FILE_SCOPE, []):
        new_names[symbol] = next(function_names if symbol.name in functions else variable_names)

    # The local variables of every function start again from the same names.
    most_locals = max(map(len, symbols_by_scope.values()), default=0)
    local_names = list(itertools.islice(variable_names, most_locals))
    for local_symbols in symbols_by_scope.values():
        new_names.update(zip(local_symbols, local_names, strict=False))
    return new_names


def _unused_names(letters: str, taken: Collection[str]) -> Iterator[str]:
    """Yields a, b, ..., z, aa, ab and so on without end, but none that is taken."""
    for length in itertools.count(1):
        for spelling in itertools.product(letters, repeat=length):
            name = "".join(spelling)
            if name not in taken:
                yield name
