"""Copies TensorFlow graphs into a plan's function, with their calls written out in place.

Only what the results depend on is copied. So assertions and prints are dropped, as in XLA.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import tensorflow as tf

from fedsim.runtime.compiler import plan
from fedsim.runtime.compiler.graph_defs import AttrValue, GraphDef, NodeDef, data_inputs, node_of
from fedsim.runtime.compiler.nodes import PASSING_ON, Node
from fedsim.runtime.compiler.plan import CannotLowerError, Function

if TYPE_CHECKING:
    from tensorflow.core.framework.function_pb2 import FunctionDef

Library: TypeAlias = Mapping[str, "FunctionDef"]  # TensorFlow's functions, by name.

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_IGNORED_ATTRIBUTE_TYPES = ("shape", "list(shape)", "list(type)")


class FunctionBuilder:
    """Collects the operations of one function of a plan, and numbers their tensors."""

    def __init__(self, num_arguments: int):
        self._num_arguments = num_arguments
        self._numbers = itertools.count(num_arguments)
        self._nodes: list[plan.Node] = []

    def finish(self, results: list[int]) -> Function:
        """Returns the function that computes these tensors."""
        return Function(self._num_arguments, self._nodes, results).computing(results)

    def add_graph(self, graph: GraphDef, given: dict[str, int], wanted: Sequence[str]) -> list[int]:
        """Copies in what leads from `given` to `wanted`, and returns the latter's numbers."""
        library = {function.signature.name: function for function in graph.library.function}
        return self._add_nodes(graph.node, library, given, wanted)

    def add_call(self, name: str, library: Library, arguments: Sequence[int]) -> list[int]:
        """Copies in the body of a function of the library. Returns the numbers of its results."""
        function = library[name]
        names = (argument.name for argument in function.signature.input_arg)
        given = dict(zip(names, arguments, strict=True))
        wanted = [function.ret[result.name] for result in function.signature.output_arg]
        return self._add_nodes(function.node_def, library, given, wanted)

    def _add_nodes(
        self,
        protos: Iterable[NodeDef],
        library: Library,
        given: dict[str, int],
        wanted: Sequence[str],
    ) -> list[int]:
        by_name = {proto.name: proto for proto in protos}
        known = given | {name.removesuffix(":0"): number for name, number in given.items()}
        pending = list(wanted)  # A stack, since a long chain of nodes would exhaust Python's own.
        while pending:
            if pending[-1] in known:
                pending.pop()
                continue
            proto = by_name[node_of(pending[-1])]
            node = Node(proto, data_inputs(proto), after=[])
            if missing := [name for name in node.inputs if name not in known]:
                pending += missing
                continue
            outputs = self._add_node(node, library, [known[name] for name in node.inputs])
            # A graph and a function each have their own way to name a node's outputs.
            known[node.name] = outputs[0]
            known |= {f"{node.name}:{index}": number for index, number in enumerate(outputs)}
            known |= dict(zip(_output_names(node, library), outputs, strict=True))
        return [known[name] for name in wanted]

    def _add_node(self, node: Node, library: Library, inputs: list[int]) -> list[int]:
        if node.op in PASSING_ON:
            return inputs
        if node.op in library:
            return self.add_call(node.op, library, inputs)
        if node.op in _CALLS:
            return self.add_call(node.attribute("f").func.name, library, inputs)
        attributes = {
            declared.name: _plain_value(node.attribute(declared.name), library)
            for declared in node.definition.attr
            if declared.type not in _IGNORED_ATTRIBUTE_TYPES
        }
        outputs = [next(self._numbers) for _ in node.outputs]
        self._nodes.append(plan.Node(node.op, tuple(inputs), tuple(outputs), attributes))
        return outputs


def _output_names(node: Node, library: Library) -> list[str]:
    if node.op in library:
        return [f"{node.name}:{out.name}:0" for out in library[node.op].signature.output_arg]
    return list(node.outputs)


def _plain_value(attribute: AttrValue, library: Library) -> object:
    """Returns an attribute as a value that needs no TensorFlow."""
    match attribute.WhichOneof("value"):
        case "s":
            return attribute.s.decode(errors="replace")
        case "type":
            return tf.as_dtype(attribute.type).name
        case "list":
            return [*attribute.list.i, *attribute.list.f]
        case "tensor":
            return tf.make_ndarray(attribute.tensor)
        case "func":
            name = attribute.func.name
            num_arguments = len(library[name].signature.input_arg)
            builder = FunctionBuilder(num_arguments)
            return builder.finish(builder.add_call(name, library, range(num_arguments)))
        case "i" | "f" | "b" as kind:
            return getattr(attribute, kind)
    raise CannotLowerError("it has an operation with an attribute of an unknown kind")
