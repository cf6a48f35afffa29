"""Finds the comments, strings and names in the languages that are written like C."""

import re
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from pygments.lexer import include
from pygments.lexers.c_cpp import CFamilyLexer
from pygments.token import Comment, Name, Number, String, Text

# Pygments gives a token as its offset, its type and its text. A type is a tuple of names.
_Token = tuple[int, tuple[str, ...], str]

_COMMENT_REPLACEMENTS = {Comment.Single: "\n", Comment.Multiline: " "}
_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)


class Identifier(NamedTuple):
    """One occurrence of a name or a keyword in a text."""

    offset: int
    name: str


def _comment_rules() -> Iterator[object]:
    for rule in CFamilyLexer.tokens["whitespace"]:
        _, token_type, *_ = rule
        if token_type in _COMMENT_REPLACEMENTS:
            yield rule


class _Lexer(CFamilyLexer):
    """C's lexer, changed to look into directives and to know Solidity's single-quoted strings."""

    tokens: ClassVar[dict[str, list[object]]] = {
        "root": [
            (r"[^\w\"'/]+", Text),
            (r"\d[\w.]*", Number),
            (r"\w+", Name),
            (r"'(?:\\.|[^\\'\n])*'?", String),
            *_comment_rules(),
            include("statements"),
        ]
    }


_LEXER = _Lexer()


def _tokens(text: str) -> Iterator[_Token]:
    return _LEXER.get_tokens_unprocessed(text + "\n")  # A line comment needs its end.


def identifiers(text: str) -> list[Identifier]:
    """Returns the names and keywords that are outside comments and strings."""
    return [Identifier(offset, value) for offset, kind, value in _tokens(text) if kind is Name]


def strip_comments(text: str) -> str:
    """Replaces each comment by white space, as a compiler does."""
    pieces = [_COMMENT_REPLACEMENTS.get(kind, value) for _, kind, value in _tokens(text)]
    return "".join(pieces).rstrip() + "\n"


def code_only(text: str) -> str:
    """Blanks comments and strings. Everything else keeps its offset and its line."""
    pieces = []
    for _, kind, value in _tokens(text):
        is_code = kind not in Comment and kind not in String
        pieces.append(value if is_code else blank(value))
    return "".join(pieces)[: len(text)]


def blank_directives(code: str) -> str:
    """Blanks the preprocessor's directives, with the lines that continue them."""
    return _DIRECTIVE.sub(lambda match: blank(match.group()), code)


def blank(text: str) -> str:
    """Replaces every character but the newlines by a space."""
    return "\n".join(" " * len(line) for line in text.split("\n"))
