"""Replaces each run of known operations in a function by one node of the kernel."""

from __future__ import annotations

import collections
import copy
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import tensorflow as tf

from fedsim.runtime.compiler.graph_defs import node_of
from fedsim.runtime.compiler.nodes import Body, Node
from fedsim.runtime.streams.native import operations, ranks
from fedsim.runtime.streams.native.assembly import LOOPS, assemble

if TYPE_CHECKING:
    from tensorflow.core.framework.function_pb2 import FunctionDef
    from tensorflow.core.framework.node_def_pb2 import NodeDef

KERNEL_OP = "FedsimFused"

# The functions that these operations call are fused too.
_CALLING_OPS = {
    *LOOPS,
    "If",
    "StatelessIf",
    "PartitionedCall",
    "StatefulPartitionedCall",
    "ReduceDataset",
}
_V1_CONTROL_FLOW = {"Switch", "Merge", "Enter"}
# TensorFlow compiles a function with such an attribute, or swaps it for another.
_RESERVING_ATTRIBUTES = ("_XlaMustCompile", "api_implements")
_MAX_CONSTANT_BYTES = 1 << 16  # Each node of the kernel holds a copy of those that it uses.


def fuse(function: FunctionDef, library: Sequence[FunctionDef]) -> list[FunctionDef]:
    """Returns fused copies of a function and of those that it calls, or none if it cannot be fused.

    The copies have new names. Each comes after those that it calls, so the function's own is last.
    """
    name = function.signature.name
    functions = {each.signature.name: each for each in [function, *library]}
    fuser = _Fuser(name, functions)
    if fuser.ranks_fit():
        fuser.rewrite(name)
    return list(fuser.rewritten.values())


class _Fuser:
    """Rewrites the functions that one root function reaches."""

    def __init__(self, root_name: str, functions: dict[str, FunctionDef]):
        self._root_name = root_name
        self._functions = functions
        self._body_of = functools.cache(lambda name: Body(functions[name]))
        self.rewritten: dict[str, FunctionDef] = {}  # By the name of the original.

    def ranks_fit(self) -> bool:
        """Tensors pass between the functions, so one with too many axes rules all of them out."""
        names = filter(self._may_rewrite, self._functions)
        return all(ranks.fit_kernel(self._functions[name], self._body_of(name)) for name in names)

    def rewrite(self, name: str) -> str:
        """Returns the name of the function's fused copy, or its own if it must stay as it is."""
        if name not in self.rewritten:
            if not self._may_rewrite(name):
                return name
            self.rewritten[name] = self._fused_copy(name)
        return self.rewritten[name].signature.name

    def _fused_copy(self, name: str) -> FunctionDef:
        body = self._body_of(name)
        groups = self._groups(body)
        grouped = {node for group in groups for node in group}
        nodes = [node for node in body.nodes.values() if node not in grouped]
        new_names: dict[str, str] = {}  # Of the tensors that now come from a node of the kernel.
        for index, group in enumerate(groups):
            nodes.append(self._kernel_node(f"fedsim_{index}", body, group, new_names))

        function = copy.deepcopy(self._functions[name])
        function.signature.name = f"{self._root_name}_fused_{name}"
        function.ClearField("node_def")
        for node in nodes:
            self._add_node(function, node, new_names)
        for result, tensor in zip(function.signature.output_arg, body.results, strict=True):
            function.ret[result.name] = new_names.get(tensor, tensor)
        return function

    def _may_rewrite(self, name: str) -> bool:
        function = self._functions.get(name)
        if function is None or _is_reserved(function):
            return False
        return not any(node.op in _V1_CONTROL_FLOW for node in function.node_def)

    def _is_fusible(self, node: Node, body: Body) -> bool:
        if node.name in body.ordered:
            return False
        if node.op == "Const":
            return operations.has_known_types(node) and node.proto.ByteSize() < _MAX_CONSTANT_BYTES
        if node.op in LOOPS:
            return self._is_fusible_loop(node)
        return operations.is_known(node)

    def _is_fusible_loop(self, node: Node) -> bool:
        cond_name = node.attribute("cond").func.name
        body_name = node.attribute("body").func.name
        return (
            operations.has_known_types(node)
            and self._is_wholly_fusible(cond_name)
            and self._is_wholly_fusible(body_name)
            and self._functions[cond_name].signature.output_arg[0].type == operations.BOOL
        )

    def _is_wholly_fusible(self, name: str) -> bool:
        if not self._may_rewrite(name):
            return False
        body = self._body_of(name)
        return all(self._is_fusible(node, body) for node in body.nodes.values())

    def _groups(self, body: Body) -> list[list[Node]]:
        """Returns the sets of nodes that each become one node of the kernel.

        No path may leave a group and come back to it, or the graph would have a cycle. So each node
        takes the lowest level that its sources allow: an even one if it is fusible, and otherwise
        an odd one. Each even level is a group.
        """
        levels: dict[str, int] = {}
        groups = collections.defaultdict(list)
        for node in body.nodes.values():
            is_fusible = self._is_fusible(node, body)
            level = max((levels.get(source, 0) for source in node.sources), default=0)
            is_even = level % 2 == 0
            if is_even != is_fusible:
                level += 1
            levels[node.name] = level
            if is_fusible and node.op != "Const":
                groups[level].append(node)
        return list(groups.values())

    def _kernel_node(
        self, name: str, body: Body, group: list[Node], new_names: dict[str, str]
    ) -> Node:
        """Returns the node that replaces a group, and adds its results to `new_names`."""
        members = {node.name for node in group}
        others = [node for node in body.nodes.values() if node.name not in members]
        constants = {
            node.name for node in others if node.op == "Const" and self._is_fusible(node, body)
        }
        inside = members | constants
        argument_types = {
            tensor: dtype
            for node in group
            for tensor, dtype in zip(node.inputs, node.input_types, strict=True)
            if node_of(tensor) not in inside
        }
        read_outside = {*body.results, *(tensor for node in others for tensor in node.inputs)}
        result_types = {
            tensor: dtype
            for node in group
            for tensor, dtype in node.outputs.items()
            if tensor in read_outside
        }
        for index, tensor in enumerate(result_types):
            new_names[tensor] = f"{name}:results:{index}"

        program = assemble(body, group, list(argument_types), list(result_types), self._body_of)
        proto = tf.compat.v1.NodeDef(name=name, op=KERNEL_OP)
        proto.attr["Tin"].list.type.extend(argument_types.values())
        proto.attr["Tout"].list.type.extend(result_types.values())
        proto.attr["constants"].list.tensor.extend(program.constants)
        proto.attr["program"].s = program.text.encode()
        return Node(proto, list(argument_types), [])

    def _add_node(self, function: FunctionDef, node: Node, new_names: dict[str, str]) -> None:
        """Copies a node into a function, and points it at the fused tensors and functions."""
        proto = function.node_def.add()
        proto.CopyFrom(node.proto)
        data_inputs = [new_names.get(tensor, tensor) for tensor in node.inputs]
        control_inputs = [f"^{name}" for name in node.after]
        proto.input[:] = data_inputs + control_inputs
        proto.attr.pop("_class", None)  # It may name a node that is gone.
        if node.op in _CALLING_OPS and not _is_reserved(proto):
            for attribute in proto.attr.values():
                if attribute.HasField("func"):
                    attribute.func.name = self.rewrite(attribute.func.name)


def _is_reserved(proto: FunctionDef | NodeDef) -> bool:
    """Returns whether TensorFlow has a use of its own for this function or call."""
    attributes = [proto.attr[name] for name in _RESERVING_ATTRIBUTES if name in proto.attr]
    return any(attribute.b or attribute.s for attribute in attributes)
