"""Checks a text with its language's compiler or parser, which never reads an include from disk."""

import ast
import functools
import itertools
import json
import os
import re
import tempfile

from fedsim.data.source import programs, syntax, tokens

# For each language whose checker is another program: its name, and its Debian package.
_PROGRAMS = {"opencl": ("clang", "clang"), "glsl": ("glslangValidator", "glslang-tools")}
_CLANG_FLAGS = "-x cl -cl-std=CL1.2 -fsyntax-only -w -ferror-limit=1 -fno-crash-diagnostics"
_MAX_ERROR_CHARACTERS = 200

_RASTER_STAGES = ("vert", "frag", "geom", "comp", "tesc", "tese", "mesh", "task")
_RAY_TRACING_STAGES = ("rgen", "rchit", "rahit", "rmiss", "rint", "rcall")
_STAGE_BY_SUFFIX = {
    **{f".{stage}": stage for stage in _RASTER_STAGES + _RAY_TRACING_STAGES},
    ".vs": "vert",
    ".vsh": "vert",
    ".fs": "frag",
    ".fsh": "frag",
    ".gs": "geom",
    ".tcs": "tesc",
    ".tes": "tese",
}
_LIKELY_STAGES = ("frag", "vert", "comp")  # These are tried where the suffix names no stage.


def version(language: str) -> str:
    """Returns the version of the checker's program, or "" if the checker runs in this process.

    Raises InputError if the program is not installed.
    """
    if language not in _PROGRAMS:
        return ""
    return programs.run([_find_program(language), "--version"]).output


def complaint(text: str, language: str, suffix: str = "") -> str | None:
    """Returns the checker's first error, or None if it accepts. Threads may call it at once.

    The `suffix` of a GLSL file's name tells its shader stage.
    """
    return _CHECKERS[language](text, suffix)


def _check_opencl(text: str, suffix: str) -> str | None:
    clang = _find_program("opencl")
    headers = _clang_headers(clang)
    # The file system that clang sees holds its own headers and nothing else.
    root = {"type": "directory-remap", "name": headers, "external-contents": headers}
    with tempfile.NamedTemporaryFile("w", suffix=".json") as overlay:
        json.dump({"version": 0, "fallthrough": False, "roots": [root]}, overlay)
        overlay.flush()
        command = [clang, *_CLANG_FLAGS.split(), "-ivfsoverlay", overlay.name, "-"]
        return _first_error(command, text)


def _check_glsl(text: str, suffix: str) -> str | None:
    """Accepts a shader that compiles for any of its possible stages, in any dialect."""
    program = _find_program("glsl")
    text = re.sub(r"\r\n?", "\n", text)
    text = tokens.strip_comments(text.replace("\\\n", ""))
    # glslang cannot be kept from the disk, so it never sees the word.
    if re.search(r"\binclude\b", text.replace("\\\n", "")):
        return "error: an include that is not in the repository"
    stages = (_STAGE_BY_SUFFIX[suffix],) if suffix in _STAGE_BY_SUFFIX else _LIKELY_STAGES
    if "#version" in text:
        dialects = [[], ["--target-env", "vulkan1.2", "-o", os.devnull]]  # OpenGL, and Vulkan.
    else:
        dialects = [["-d"], []]  # Desktop OpenGL, and OpenGL ES.
    errors = []
    for stage, flags in itertools.product(stages, dialects):
        error = _first_error([program, "--stdin", "-S", stage, *flags], text)
        if error is None:
            return None
        errors.append(error)
    return errors[0]


def _check_solidity(text: str, suffix: str) -> str | None:
    node = syntax.parse(text, "solidity")
    if not node.has_error:
        return None
    while faulty_children := [child for child in node.children if child.has_error]:
        node = faulty_children[0]
    return f"line {node.start_point.row + 1}: syntax error"


def _check_python(text: str, suffix: str) -> str | None:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return str(error) or "too complex to parse"
    return None


_CHECKERS = {
    "opencl": _check_opencl,
    "glsl": _check_glsl,
    "solidity": _check_solidity,
    "python": _check_python,
}


def _find_program(language: str) -> str:
    program, package = _PROGRAMS[language]
    return programs.find(program, package)


@functools.cache
def _clang_headers(clang: str) -> str:
    return programs.run([clang, "-print-resource-dir"]).output.strip() + "/include"


def _first_error(command: list[str], text: str) -> str | None:
    result = programs.run(command, text)
    if result.succeeded:
        return None
    for line in result.output.split("\n"):
        if "error" in line.lower():
            return line.strip()[:_MAX_ERROR_CHARACTERS]
    return "error: the checker failed"
