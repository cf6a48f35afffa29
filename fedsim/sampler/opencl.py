"""Where a generated kernel starts and ends."""

import re
import string
from collections.abc import Sequence

from fedsim.base.errors import InputError
from fedsim.data.source.languages import OPENCL

START = "__kernel void A("

_QUALIFIER = re.compile(r"__\w+|const|volatile|struct|union|enum|global|local|constant|\w+_only")
# This runs after every few tokens, on text that may stop anywhere, so it is lighter than a lexer.
_BRACE_OR_SKIPPED = re.compile(
    r"""
    //.*                              # A comment to the end of the line.
    | /\*(?s:.*?)(?:\*/|\Z)           # A block comment, which may be unfinished.
    | (["'])(?:\\.|(?!\1).)*\1?       # A string or a character, which may be unfinished.
    | [{}]
    """,
    re.VERBOSE,
)


def signature(arguments: Sequence[str]) -> str:
    """Returns the start of a kernel with these arguments, up to its opening brace.

    It names the arguments that have no name, and lays them out as a preprocessed corpus does.
    """
    spaced = [" ".join(argument.replace("*", " * ").split()) for argument in arguments]
    for argument in spaced:
        if not re.fullmatch(r"\w[\w *]*", argument):
            raise InputError(f'--args: "{argument}" is no type. Write them like: __global float*')

    taken = {argument.split()[-1] for argument in spaced if " " in argument}
    free_names = (letter for letter in string.ascii_lowercase if letter not in taken)
    named = []
    for index, argument in enumerate(spaced):
        if not _has_name(argument):
            argument += " " + next(free_names, f"a{index}")
        named.append(argument.replace("* ", "*"))
    return START + ", ".join(named) + ") {"


def _has_name(argument: str) -> bool:
    """Whether the last word is an identifier that follows a type."""
    *before, last = argument.split()
    is_identifier = last != "*" and last not in OPENCL.words and not last.endswith("_t")
    has_type = not all(_QUALIFIER.fullmatch(word) for word in before)
    return is_identifier and has_type


def end_of_kernel(text: str, start: int = 0) -> int | None:
    """Returns the first index past `start` at which the braces balance, if there is one."""
    depth = 0
    for match in _BRACE_OR_SKIPPED.finditer(text):
        if match.group() == "{":
            depth += 1
        elif match.group() == "}":
            depth -= 1
            if depth <= 0 and match.end() > start:
                return match.end()
    return None


def has_body(kernel: str) -> bool:
    """Whether any word follows the kernel's opening brace."""
    _, _, body = kernel.partition("{")
    return bool(re.search(r"\w", body))
