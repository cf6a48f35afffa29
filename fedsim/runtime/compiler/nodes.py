"""A TensorFlow function's nodes, in a form that is easy to rewrite."""

from __future__ import annotations

import dataclasses
import graphlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fedsim.base import tf_internals
from fedsim.base.walks import depth_first
from fedsim.runtime.compiler.graph_defs import (
    AttrValue,
    NodeDef,
    control_inputs,
    data_inputs,
    node_of,
)

if TYPE_CHECKING:
    from tensorflow.core.framework.function_pb2 import FunctionDef
    from tensorflow.core.framework.op_def_pb2 import OpDef

# The operations whose outputs are their inputs.
PASSING_ON = {"Identity", "IdentityN", "PlaceholderWithDefault", "StopGradient"}


@dataclasses.dataclass(eq=False)
class Node:
    """One operation. Tensors go by their names in a function: `argument` or `node:output:index`."""

    proto: NodeDef
    inputs: list[str]
    after: list[str]  # The nodes that it must wait for, apart from those of its inputs.

    def __post_init__(self) -> None:
        self.name: str = self.proto.name
        self.op: str = self.proto.op
        # A node that calls a function by name has no definition.
        self.definition: OpDef = tf_internals.op_definition(self.op)

    def attribute(self, name: str) -> AttrValue:
        """Returns an attribute, or its default if the node leaves it out."""
        if name in self.proto.attr:
            return self.proto.attr[name]
        return next(attr.default_value for attr in self.definition.attr if attr.name == name)

    @property
    def input_types(self) -> list[int]:
        """The type of each input, as a value of TensorFlow's `DataType` enum."""
        return [dtype for argument in self.definition.input_arg for dtype in self._types(argument)]

    @property
    def outputs(self) -> dict[str, int]:
        """The type of each output, by its name."""
        return {
            f"{self.name}:{argument.name}:{index}": dtype
            for argument in self.definition.output_arg
            for index, dtype in enumerate(self._types(argument))
        }

    @property
    def sources(self) -> list[str]:
        """The names of all the nodes and arguments that this node directly depends on."""
        return [*map(node_of, self.inputs), *self.after]

    def _types(self, argument: OpDef.ArgDef) -> list[int]:
        """Returns the types of a declared argument, which may stand for several tensors."""
        if argument.type_list_attr:
            return list(self.attribute(argument.type_list_attr).list.type)
        dtype = self.attribute(argument.type_attr).type if argument.type_attr else argument.type
        count = self.attribute(argument.number_attr).i if argument.number_attr else 1
        return [dtype] * count


class Body:
    """The nodes of a function that have an effect, less those that only rename a tensor.

    Attributes:
      arguments: The names of the function's arguments.
      results: The names of the tensors that it returns.
      nodes: The nodes by name, each after its sources.
      ordered: The names of the nodes at either end of a control dependency.
    """

    def __init__(self, function: FunctionDef):
        nodes = {
            proto.name: Node(proto, data_inputs(proto), control_inputs(proto))
            for proto in function.node_def
        }
        self.arguments: list[str] = [argument.name for argument in function.signature.input_arg]

        self.ordered: set[str] = set(function.control_ret.values())
        for node in nodes.values():
            if node.after:
                self.ordered.update([node.name, *node.after])

        in_order = _topologically_sorted(nodes)
        originals = _bypass_identities(in_order, keep=self.ordered)
        returned = [function.ret[result.name] for result in function.signature.output_arg]
        self.results: list[str] = [originals.get(name, name) for name in returned]

        stateful = [node.name for node in in_order if _may_be_stateful(node)]
        needed = _ancestors(nodes, [*map(node_of, self.results), *self.ordered, *stateful])
        self.nodes = {node.name: node for node in in_order if node.name in needed}


def _may_be_stateful(node: Node) -> bool:
    return not node.definition or node.definition.is_stateful


def _bypass_identities(nodes: list[Node], keep: set[str]) -> dict[str, str]:
    """Makes nodes read past those that only rename. Returns the original of each such tensor."""
    originals: dict[str, str] = {}
    for node in nodes:
        node.inputs = [originals.get(name, name) for name in node.inputs]
        if node.op in PASSING_ON and node.name not in keep:
            originals.update(zip(node.outputs, node.inputs, strict=True))
    return originals


def _topologically_sorted(nodes: dict[str, Node]) -> list[Node]:
    """Keeps the order in which nodes were made if it can: there a weight is read, then changed."""
    positions = {name: position for position, name in enumerate(nodes)}
    is_sorted = all(
        positions.get(source, -1) < positions[node.name]
        for node in nodes.values()
        for source in node.sources
    )
    if is_sorted:
        return list(nodes.values())
    sorter = graphlib.TopologicalSorter({name: node.sources for name, node in nodes.items()})
    return [nodes[name] for name in sorter.static_order() if name in nodes]


def _ancestors(nodes: dict[str, Node], names: Iterable[str]) -> set[str]:
    """Returns the names of these nodes and of all that they depend on."""
    found = depth_first(names, lambda name: nodes[name].sources if name in nodes else [])
    return nodes.keys() & found
