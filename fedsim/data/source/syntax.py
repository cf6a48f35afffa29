"""Syntax trees from tree-sitter, in which a node's byte offsets are offsets into the text."""

import collections
import functools
import importlib
import re
import threading
import warnings

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from fedsim.data.source.tokens import blank

_GRAMMARS = {"opencl": "c"}  # Every other language has a grammar of its own name.
# Without these, OpenCL parses as C.
_OPENCL_QUALIFIER = re.compile(
    r"\b(?:__)?(?:kernel|global|local|constant|private|read_only|write_only|read_write)\b"
)
# Two threads within `catch_warnings` at once could leave its filter in place for good.
_WARNING_FILTERS_LOCK = threading.Lock()


def parse(text: str, language: str) -> Node:
    """Returns the root of the text's tree, which has an error node for what does not parse."""
    if language == "opencl":
        text = _OPENCL_QUALIFIER.sub(lambda match: blank(match.group()), text)
    ascii_text = re.sub(r"[^\0-\x7f]", "_", text)  # So that each character is one byte.
    return Parser(_grammar(language)).parse(ascii_text.encode()).root_node


def captures(text: str, language: str, query: str) -> collections.defaultdict[str, list[Node]]:
    """Parses the text, and returns the nodes for each of the query's captures, in text order."""
    root = parse(text, language)
    nodes_by_capture = collections.defaultdict(list)
    for name, nodes in QueryCursor(_compile(language, query)).captures(root).items():
        nodes_by_capture[name] = sorted(nodes, key=lambda node: node.start_byte)
    return nodes_by_capture


def spelling(node: Node | None) -> str:
    """Returns a node's text as the parser saw it, or "" for no node."""
    if node is None or node.text is None:
        return ""
    return node.text.decode()


@functools.cache
def _grammar(language: str) -> Language:
    module = importlib.import_module(f"tree_sitter_{_GRAMMARS.get(language, language)}")
    with _WARNING_FILTERS_LOCK, warnings.catch_warnings():
        # Solidity's grammar hands over an old kind of pointer.
        warnings.simplefilter("ignore", DeprecationWarning)
        return Language(module.language())


@functools.cache
def _compile(language: str, query: str) -> Query:
    return Query(_grammar(language), query)
