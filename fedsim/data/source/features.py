"""An OpenCL kernel's static features: six counts of operations and accesses, and two ratios."""

import math
import re
from typing import NamedTuple

from tree_sitter import Node

from fedsim.data.source import syntax
from fedsim.data.source.syntax import spelling

_ADDRESS_SPACE = re.compile(r"\b(?:__)?(?P<space>global|local)\b")
_COMPARISONS = {"<", ">", "<=", ">=", "==", "!="}
_NOT_ARITHMETIC = {"=", "&&", "||", *_COMPARISONS}
_WORK_ITEM_ID = re.compile(r"get_global_id\s*\(\s*0\s*\)")
_QUERY = """
[(binary_expression) (assignment_expression) (update_expression)] @operation
[(parameter_declaration) (declaration)] @declaration
(init_declarator declarator: (identifier)) @definition
[(subscript_expression) (pointer_expression operator: "*") (field_expression operator: "->")] @use
(call_expression) @call
"""


class _Access(NamedTuple):
    """A place in a kernel that reads or writes memory."""

    space: str | None  # "global", "local", or None for any other.
    node: Node


def with_features(kernel: str) -> str:
    """Returns the kernel below a comment that lists its features."""
    comment = " ".join(f"{name}={value:g}" for name, value in features(kernel).items())
    return f"/* {comment} */\n{kernel}"


def features(kernel: str) -> dict[str, float]:
    """Returns the features by name.

    They count places in the text, so a loop's body counts once, and macros are not expanded.
    """
    captured = syntax.captures(kernel, "opencl", _QUERY)
    spaces = _address_spaces(captured["declaration"], kernel)
    strides = _variable_strides(captured["definition"])
    operators = [_field_text(node, "operator") for node in captured["operation"]]
    called = [_field_text(node, "function") for node in captured["call"]]
    accesses = _accesses(captured["use"], captured["call"], spaces)
    global_accesses = [access.node for access in accesses if access.space == "global"]
    indices = [node.child_by_field_name("index") for node in global_accesses]

    counts: dict[str, float] = {
        "comp": sum(operator not in _NOT_ARITHMETIC for operator in operators),
        "rational": sum(operator in _COMPARISONS for operator in operators),
        "mem": len(global_accesses),
        "localmem": sum(access.space == "local" for access in accesses),
        "coalesced": sum(_stride(index, strides) == 1 for index in indices),
        "atomic": sum(name.startswith(("atomic_", "atom_")) for name in called),
    }
    for name in ("coalesced", "comp"):
        counts[f"{name}/mem"] = round(counts[name] / counts["mem"], 2) if counts["mem"] else 0
    return counts


def _address_spaces(declarations: list[Node], kernel: str) -> dict[str, str]:
    """Returns "global" or "local" for each variable that is declared with such a qualifier."""
    spaces = {}
    for node in declarations:
        declarators = node.children_by_field_name("declarator")
        if not declarators:
            continue
        # The tree has no qualifiers, so one may lie just before the node.
        start = node.prev_sibling.end_byte if node.prev_sibling else 0
        qualifier = _ADDRESS_SPACE.search(kernel, start, declarators[0].start_byte)
        if qualifier:
            for declarator in declarators:
                spaces[_declared_name(declarator)] = qualifier["space"]
    return spaces


def _declared_name(declarator: Node) -> str:
    """Returns the name within a declarator such as `*name[4] = value`."""
    while inner := declarator.child_by_field_name("declarator"):
        declarator = inner
    return spelling(declarator)


def _accesses(uses: list[Node], calls: list[Node], spaces: dict[str, str]) -> list[_Access]:
    """Returns the accesses through pointers, and those by OpenCL's built-in functions."""
    accesses = [_Access(spaces.get(_field_text(use, "argument")), use) for use in uses]
    for call in calls:
        function = _field_text(call, "function")
        if function.startswith(("read_image", "write_image")):
            accesses.append(_Access("global", call))
        elif function.startswith(("vload", "vstore")):
            words = re.findall(r"\w+", _field_text(call, "arguments"))
            pointers = [word for word in words if word in spaces]
            space = spaces[pointers[-1]] if pointers else None  # The last argument is the memory.
            accesses.append(_Access(space, call))
    return accesses


def _variable_strides(definitions: list[Node]) -> dict[str, float]:
    """Returns the stride of each variable, by the value that it is initialised with."""
    strides: dict[str, float] = {}
    for definition in definitions:
        name = _field_text(definition, "declarator")
        strides[name] = _stride(definition.child_by_field_name("value"), strides)
    return strides


def _stride(node: Node | None, variable_strides: dict[str, float]) -> float:
    """Returns how far a value moves from one work item to the next in dimension 0.

    The stride is NaN if the value depends on the work item other than by sums and differences.
    """
    if node is None or node.type == "identifier":
        return variable_strides.get(spelling(node), 0)
    if node.type == "call_expression" and _WORK_ITEM_ID.fullmatch(spelling(node)):
        return 1
    operands = [_stride(child, variable_strides) for child in node.named_children]
    operator = _field_text(node, "operator") if node.type == "binary_expression" else ""
    if operator == "-":
        return operands[0] - operands[-1]
    if operator == "+" or node.type in ("parenthesized_expression", "cast_expression"):
        return sum(operands)
    return math.nan if any(operands) else 0


def _field_text(node: Node, field: str) -> str:
    return spelling(node.child_by_field_name(field))
