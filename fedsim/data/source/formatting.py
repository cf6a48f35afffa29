"""Strips source of comments and blank lines, and lays it out one way, whoever wrote it."""

import ast
import importlib.resources
import json
import re

from fedsim.data.source import programs, tokens
from fedsim.data.source.outcomes import Rejected

_CLANG_FORMAT_STYLE = {
    "BasedOnStyle": "LLVM",
    "ColumnLimit": 5000,  # So that each statement has one line.
    "AlignEscapedNewlines": "DontAlign",
    "AllowShortFunctionsOnASingleLine": "None",
    "BreakStringLiterals": False,
    "SortIncludes": "Never",
}
_NODES_WITH_DOCSTRINGS = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_OPENING_BRACKETS = ("{", "(", "[")
_CLOSING_BRACKETS = ("}", ")", "]")


def normalise(text: str, language: str) -> str:
    """Returns the text in its language's one layout. Raises Rejected if it cannot be parsed."""
    if language == "python":
        return _format_python(text)
    text = _without_blank_lines(tokens.strip_comments(text))
    if language == "solidity":  # clang-format would split its `=>` and `:=`.
        return _indent_by_brackets(text)
    return _without_blank_lines(_clang_format(text))


def _without_blank_lines(text: str) -> str:
    # A blank line after a backslash ends a macro, so the backslash goes with it.
    text = re.sub(r"\\\n(?=[ \t]*(?:\n|\Z))", "\n", text)
    return "".join(f"{line.rstrip()}\n" for line in text.split("\n") if line.strip())


def _clang_format(text: str) -> str:
    program = importlib.resources.files("clang_format") / "data/bin/clang-format"
    result = programs.run([str(program), f"--style={json.dumps(_CLANG_FORMAT_STYLE)}"], text)
    if not result.succeeded:
        raise Rejected("cannot be parsed", f"clang-format: {result.output[:200]}")
    return result.output


def _indent_by_brackets(text: str) -> str:
    """Indents each line by the brackets that are open, and keeps the line breaks."""
    lines = []
    depth = 0
    for line, code in zip(text.split("\n"), tokens.code_only(text).split("\n"), strict=True):
        level = depth - 1 if code.lstrip().startswith(_CLOSING_BRACKETS) else depth
        has_strings = line != code  # The spaces within a string must stay.
        content = line.strip() if has_strings else " ".join(line.split())
        indent = "  " * level if content else ""
        lines.append(indent + content)
        depth += sum(map(code.count, _OPENING_BRACKETS))
        depth -= sum(map(code.count, _CLOSING_BRACKETS))
    return "\n".join(lines)


def _format_python(text: str) -> str:
    try:
        tree = ast.parse(text)
        _remove_docstrings(tree)
        # Newlines within strings come out as escapes, so a blank line is only ever layout.
        return re.sub(r"\n\n+", "\n", ast.unparse(tree)).lstrip() + "\n"
    except (SyntaxError, ValueError, MemoryError) as error:
        raise Rejected("cannot be parsed", str(error)) from error


def _remove_docstrings(tree: ast.Module) -> None:
    for node in ast.walk(tree):
        if isinstance(node, _NODES_WITH_DOCSTRINGS):
            while ast.get_docstring(node, clean=False) is not None:
                del node.body[0]
            if not node.body and node is not tree:
                node.body.append(ast.Pass())
