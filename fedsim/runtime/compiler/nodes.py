"""A TensorFlow function's nodes, in a form that is easy to rewrite."""

import dataclasses
import graphlib
from collections.abc import Iterable
from typing import Any

from fedsim.base import tf_internals
from fedsim.runtime.compiler.sessions import node_of

PASSING_ON = {"Identity", "IdentityN", "PlaceholderWithDefault", "StopGradient"}


@dataclasses.dataclass(eq=False)
class Node:
    """Tensors go by their names in a function: `argument`, or `node:output:index`."""

    proto: Any
    inputs: list[str]
    after: list[str]  # The nodes that it must wait for, apart from those of its inputs.

    def __post_init__(self) -> None:
        self.name, self.op = self.proto.name, self.proto.op
        self.definition = tf_internals.op_definition(self.op)  # None for a call by name.

    def attribute(self, name: str) -> Any:
        if name in self.proto.attr:
            return self.proto.attr[name]
        return next(own.default_value for own in self.definition.attr if own.name == name)

    @property
    def input_types(self) -> list[int]:
        return [kind for argument in self.definition.input_arg for kind in self._types(argument)]

    @property
    def outputs(self) -> dict[str, int]:
        """The type of each."""
        return {
            f"{self.name}:{argument.name}:{index}": kind
            for argument in self.definition.output_arg
            for index, kind in enumerate(self._types(argument))
        }

    @property
    def sources(self) -> list[str]:
        return [*map(node_of, self.inputs), *self.after]

    def _types(self, argument: Any) -> list[int]:
        if argument.type_list_attr:
            return list(self.attribute(argument.type_list_attr).list.type)
        kind = self.attribute(argument.type_attr).type if argument.type_attr else argument.type
        return [kind] * (self.attribute(argument.number_attr).i if argument.number_attr else 1)


class Body:
    """The nodes that have an effect, each after its sources, less those that only rename."""

    def __init__(self, function: Any):
        self.arguments = [argument.name for argument in function.signature.input_arg]
        nodes = {}
        for proto in function.node_def:
            after = [name[1:] for name in proto.input if name[0] == "^"]
            nodes[proto.name] = Node(proto, [n for n in proto.input if n[0] != "^"], after)
        awaited = {name for node in nodes.values() for name in node.after}
        self.ordered = awaited | set(function.control_ret.values())
        self.ordered |= {node.name for node in nodes.values() if node.after}
        same: dict[str, str] = {}
        in_order = _sorted(nodes)
        for node in in_order:
            node.inputs = [same.get(name, name) for name in node.inputs]
            if node.op in PASSING_ON and node.name not in self.ordered:
                same.update(zip(node.outputs, node.inputs, strict=True))
        results = (function.ret[result.name] for result in function.signature.output_arg)
        self.results = [same.get(name, name) for name in results]
        effects = [n.name for n in in_order if not n.definition or n.definition.is_stateful]
        needed = _ancestors(nodes, [*map(node_of, self.results), *self.ordered, *effects])
        self.nodes = {node.name: node for node in in_order if node.name in needed}


def _sorted(nodes: dict[str, Node]) -> list[Node]:
    """Keeps the order in which they were made, if it can: there a weight is read, then changed."""
    places = {name: place for place, name in enumerate(nodes)}
    if all(places.get(s, -1) < places[n.name] for n in nodes.values() for s in n.sources):
        return list(nodes.values())
    sources = {name: node.sources for name, node in nodes.items()}
    return [nodes[n] for n in graphlib.TopologicalSorter(sources).static_order() if n in nodes]


def _ancestors(nodes: dict[str, Node], names: Iterable[str]) -> set[str]:
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) in nodes and name not in found:
            found.add(name)
            pending += nodes[name].sources
    return found
