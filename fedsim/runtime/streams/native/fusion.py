"""Replaces each run of known operations in a function by one node of the kernel."""

import collections
import copy
import functools
from collections.abc import Sequence
from typing import Any

from fedsim.runtime.compiler.nodes import Body, Node
from fedsim.runtime.compiler.sessions import node_of
from fedsim.runtime.streams.native import operations, ranks
from fedsim.runtime.streams.native.assembly import LOOPS, Assembly

_CALLERS = {
    *LOOPS,
    "If",
    "StatelessIf",
    "PartitionedCall",
    "StatefulPartitionedCall",
    "ReduceDataset",
}
_OLD_CONTROL_FLOW = {"Switch", "Merge", "Enter"}
# TensorFlow compiles such a function, or swaps it for another, so it must stay as it is.
_MARKS = ("_XlaMustCompile", "api_implements")
_LARGEST_CONSTANT = 1 << 16  # Bytes. Each node of the kernel holds a copy of those it uses.


def fuse(function: Any, library: Sequence[Any]) -> list[Any]:
    """Returns new `FunctionDef`s, under new names, each after those that it calls."""
    name = function.signature.name
    fusion = _Fusion(name, {own.signature.name: own for own in [function, *library]})
    if fusion.ranks_fit():
        fusion.rewrite(name)
    return list(fusion.made.values())


class _Fusion:
    def __init__(self, owner: str, library: dict[str, Any]):
        self._owner, self._library = owner, library
        self._body = functools.cache(lambda name: Body(library[name]))
        self.made: dict[str, Any] = {}

    def ranks_fit(self) -> bool:
        """Tensors pass between the functions, so one with too many axes rules all of them out."""
        names = filter(self._may_change, self._library)
        return all(ranks.fit(self._library[name], self._body(name)) for name in names)

    def rewrite(self, name: str) -> str | None:
        """Returns the new function's name, or None if it must stay as it is."""
        if name not in self.made and self._may_change(name):
            function, body = copy.deepcopy(self._library[name]), self._body(name)
            function.signature.name = f"{self._owner}_fused_{name}"
            function.ClearField("node_def")
            groups = self._groups(body)
            renamed: dict[str, str] = {}
            fused = {node for group in groups for node in group}
            staying = [node for node in body.nodes.values() if node not in fused]
            for index, group in enumerate(groups):
                staying.append(self._node(f"fedsim_{index}", body, group, renamed))
            for node in staying:
                self._copy(function, node, renamed)
            for result, tensor in zip(function.signature.output_arg, body.results, strict=True):
                function.ret[result.name] = renamed.get(tensor, tensor)
            self.made[name] = function
        return self.made[name].signature.name if name in self.made else None

    def _may_change(self, name: str) -> bool:
        function = self._library.get(name)
        return not (
            function is None
            or _is_marked(function)
            or any(node.op in _OLD_CONTROL_FLOW for node in function.node_def)
        )

    def _is_known(self, node: Node, body: Body) -> bool:
        if node.name in body.ordered or operations.suits_onednn(node, body):
            return False
        if node.op == "Const":
            return operations.has_plain_types(node) and node.proto.ByteSize() < _LARGEST_CONSTANT
        if node.op not in LOOPS:
            return operations.is_known(node)
        test, turn = (node.attribute(part).func.name for part in ("cond", "body"))
        return (
            operations.has_plain_types(node)
            and all(map(self._is_all_known, (test, turn)))
            and self._library[test].signature.output_arg[0].type == operations.BOOL
        )

    def _is_all_known(self, name: str) -> bool:
        body = self._may_change(name) and self._body(name)
        return bool(body and all(self._is_known(node, body) for node in body.nodes.values()))

    def _groups(self, body: Body) -> list[list[Node]]:
        """Known nodes take even levels and others odd ones, so no path leaves a group to return."""
        levels: dict[str, int] = {}
        groups = collections.defaultdict(list)
        for node in body.nodes.values():
            known = self._is_known(node, body)
            level = max((levels.get(source, 0) for source in node.sources), default=0)
            levels[node.name] = level = level + (level % 2 == known)
            if known and node.op != "Const":
                groups[level].append(node)
        return list(groups.values())

    def _node(self, name: str, body: Body, group: list[Node], renamed: dict[str, str]) -> Node:
        members = {node.name for node in group}
        outside = [node for node in body.nodes.values() if node.name not in members]
        inside = members | {n.name for n in outside if n.op == "Const" and self._is_known(n, body)}
        arguments = {
            tensor: kind
            for node in group
            for tensor, kind in zip(node.inputs, node.input_types, strict=True)
            if node_of(tensor) not in inside
        }
        used = {*body.results, *(tensor for node in outside for tensor in node.inputs)}
        results = {t: kind for node in group for t, kind in node.outputs.items() if t in used}
        renamed.update({tensor: f"{name}:results:{i}" for i, tensor in enumerate(results)})
        assembly = Assembly(self._body, body, group, [*arguments], [*results])
        proto = type(group[0].proto)(name=name, op="FedsimFused")
        proto.attr["Tin"].list.type.extend(arguments.values())
        proto.attr["Tout"].list.type.extend(results.values())
        proto.attr["constants"].list.tensor.extend(assembly.constants)
        proto.attr["program"].s = assembly.text.encode()
        return Node(proto, [*arguments], [])

    def _copy(self, function: Any, node: Node, renamed: dict[str, str]) -> None:
        proto = function.node_def.add()
        proto.CopyFrom(node.proto)
        proto.input[:] = [*(renamed.get(n, n) for n in node.inputs), *(f"^{n}" for n in node.after)]
        proto.attr.pop("_class", None)  # It may name a node that is gone.
        if node.op in _CALLERS and not _is_marked(proto):
            for attribute in proto.attr.values():
                if attribute.HasField("func"):
                    attribute.func.name = self.rewrite(attribute.func.name) or attribute.func.name


def _is_marked(proto: Any) -> bool:
    return any(mark in proto.attr and (proto.attr[mark].b or proto.attr[mark].s) for mark in _MARKS)
