"""Cuts OpenCL source into its kernels."""

import re
from collections.abc import Iterator

from fedsim.data.source import tokens

KEYWORD = re.compile(r"\b(?:__)?kernel\b")
_KEYWORD_OR_DELIMITER = re.compile(rf"{KEYWORD.pattern}|[{{}};]")


def split(text: str) -> Iterator[str]:
    """Yields each kernel's definition, from its keyword to its closing brace."""
    code = tokens.blank_directives(tokens.code_only(text))
    start = None  # The offset of the kernel that is being read, if one is.
    depth = 0
    for match in _KEYWORD_OR_DELIMITER.finditer(code):
        token = match.group()
        if KEYWORD.match(token):
            start = match.start()
            depth = 0  # The braces before it may be unbalanced by an #if.
            continue
        if start is None:
            continue
        if token == "{":
            depth += 1
        elif token == "}":
            depth -= 1
            if depth == 0:
                yield text[start : match.end()] + "\n"
        if depth <= 0:  # The definition has ended, or a semicolon shows a mere declaration.
            start = None
