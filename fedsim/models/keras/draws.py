"""Rewrites the random draws of a traced graph into functions of their place in the run.

Dropout, Keras's other random layers, `keras.random` and `tf.random` all end in the few operations
that are replaced here.
"""

import copy
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.model import Place
from fedsim.models import layers
from fedsim.models.keras import graphs
from fedsim.models.keras.graphs import GraphDef, NodeDef, node_of

# From a graph, names of its tensors and a number of examples: the values of those tensors.
Trial = Callable[[GraphDef, list[str], int], list[Any]]

# What a draw depends on: the three parts of a `Place`, and the number of examples in the window.
_PLACE = {"key": tf.int64, "step": tf.int32, "row": tf.int32, "rows": tf.int32}

_STATEFUL = {
    "RandomUniform": "uniform",
    "RandomStandardNormal": "normal",
    "RandomUniformInt": "integers",
}
# These are replaced where their seed comes from a generator. A constant seed means fixed numbers.
_STATELESS = {
    "StatelessRandomUniformV2": "uniform",
    "StatelessRandomNormalV2": "normal",
    "StatelessRandomUniformIntV2": "integers",
}
_MAKES_SEEDS = re.compile("GetKeyCounter|FullInt")
_CALLS_ONCE = re.compile("(If|Case|PartitionedCall)$")
_SIZED_BY_VALUES = re.compile("^Where$|Unique|Ragged|Sparse|Segment|DynamicPartition")


def keyed(
    graph: GraphDef, place: Sequence[str], seeds: Iterable[str], trial: Trial, flag: str
) -> GraphDef:
    """Returns the graph with every draw replaced.

    Args:
      graph: A traced call, with the shapes of its tensors.
      place: The names of the place's key, step and row, and of the number of examples.
      seeds: The names of the tensors that hold the states of seed generators.
      trial: Runs a part of a graph.
      flag: Names the model in a message.
    """
    generators = set(map(node_of, seeds))
    general = _Rewriter(graph, {}, flag)
    rewritten = general.rewrite(place, generators)
    if widths := _widths(rewritten, general.replaced, trial):
        rewritten = _Rewriter(graph, widths, flag).rewrite(place, generators)
    return rewritten


def _widths(graph: GraphDef, draws: list[NodeDef], trial: Trial) -> dict[str, int]:
    """Finds how many numbers each draw takes for an example, where that is a constant.

    The shape does not tell, since a layer may have folded another axis into the batch's.
    """
    graph = copy.deepcopy(graph)
    graphs.make_portable(graph)
    shapes = {}
    for node in draws:
        shape = _shape_of(node)
        if shape.rank and shape[0] is None and shape[1:].is_fully_defined():
            sources = graphs.needed_nodes(graph, node.input[:1])
            if not any(_SIZED_BY_VALUES.search(source.op) for source in sources):
                shapes[node.name] = graphs.tensor_of(node.input[0])
    if not shapes:
        return {}
    of_two, of_three = (map(math.prod, trial(graph, [*shapes.values()], n)) for n in (2, 3))
    sizes = zip(shapes, of_two, of_three, strict=True)
    return {name: int(two) // 2 for name, two, three in sizes if 3 * two == 2 * three}


class _Rewriter:
    def __init__(self, graph: GraphDef, widths: dict[str, int], flag: str):
        self._graph = graph
        self._widths = widths
        self._flag = flag
        self._library = {function.signature.name: function for function in graph.library.function}
        self._streams = 0  # Each draw takes the next, in the order in which the model made them.
        self.replaced: list[NodeDef] = []  # The draws that are in no branch.

    def rewrite(self, place: Sequence[str], seeded: set[str]) -> GraphDef:
        nodes = self._body(self._graph.node, place, seeded, outermost=True)
        rewritten = GraphDef(node=nodes, versions=self._graph.versions)
        rewritten.library.function.extend(self._library.values())
        return rewritten

    def _body(
        self, nodes: Iterable[NodeDef], place: Sequence[str], seeded: set[str], outermost: bool
    ) -> list[NodeDef]:
        """`seeded` names the nodes and arguments that come from a seed generator."""
        seeded = set(seeded)
        rewritten = []
        for node in nodes:
            has_seed = any(node_of(name) in seeded for name in _data_inputs(node))
            if node.op in _STATEFUL or (has_seed and node.op in _STATELESS):
                rewritten += self._replacement(node, place, outermost)
            elif any(graphs.function_references(node)):
                rewritten.append(self._caller(node, place, seeded))
            elif has_seed and node.op.startswith("Stateless") and not _MAKES_SEEDS.search(node.op):
                raise InputError(
                    f'{self._flag} uses {node.op} (in "{node.name}"), which fedsim cannot tie to '
                    "an example. Draw with keras.random.uniform, normal or randint."
                )
            else:
                rewritten.append(node)
                if has_seed:
                    seeded.add(node.name)
        return rewritten

    def _caller(self, original: NodeDef, place: Sequence[str], seeded: set[str]) -> NodeDef:
        """Returns a branch or a call whose functions get the place, if any of them draws."""
        node = copy.deepcopy(original)
        inputs = _data_inputs(node)
        streams_before = self._streams
        references = list(graphs.function_references(node))
        functions = [self._function(reference.name, inputs, seeded) for reference in references]
        if self._streams == streams_before:
            return original
        if not _CALLS_ONCE.search(node.op):
            raise InputError(
                f'{self._flag} draws inside a loop (in "{node.name}"), which would repeat the '
                "numbers at every step. Draw before the loop, or use a recurrent layer's own "
                "dropout and recurrent_dropout."
            )
        for reference, function in zip(references, functions, strict=True):
            reference.name = function.signature.name = f"{reference.name}_keyed{self._streams}"
            self._library[reference.name] = function
        node.input[:] = [*inputs, *place, *node.input[len(inputs) :]]
        node.attr["Tin"].list.type.extend(dtype.as_datatype_enum for dtype in _PLACE.values())
        return node

    def _function(self, name: str, inputs: list[str], seeded: set[str]) -> Any:
        function = copy.deepcopy(self._library[name])
        arguments = function.signature.input_arg
        passed = zip(arguments[::-1], inputs[::-1], strict=False)  # A condition comes before them.
        inner_seeded = {argument.name for argument, given in passed if node_of(given) in seeded}
        place = [
            arguments.add(name=f"fedsim_{part}", type=dtype.as_datatype_enum).name
            for part, dtype in _PLACE.items()
        ]
        nodes = self._body(self._library[name].node_def, place, inner_seeded, outermost=False)
        function.ClearField("node_def")
        function.node_def.extend(nodes)
        return function

    def _replacement(self, node: NodeDef, place: Sequence[str], outermost: bool) -> list[NodeDef]:
        """Returns nodes that do the draw's work. The last of them takes over its name."""
        kind = (_STATEFUL | _STATELESS)[node.op]
        dtype = tf.as_dtype(node.attr["Tout" if "Tout" in node.attr else "dtype"].type)
        shape_dtype = tf.as_dtype(node.attr["T" if "T" in node.attr else "Tshape"].type)
        known = _shape_of(node)
        width = self._widths.get(node.name) if outermost else None
        bounds = _data_inputs(node)[-2:] if kind == "integers" else []
        stream = self._streams
        self._streams += 2 if bounds else 1
        if outermost:
            self.replaced.append(node)

        def draw(shape: tf.Tensor, *more: tf.Tensor) -> tf.Tensor:
            key, step, row, rows, *limits = more
            arguments = tf.cast(shape, tf.int32), known, width, Place(key, step, row), rows
            if not limits:
                return tf.cast(_draw(kind, stream, *arguments), dtype)
            # Integers take two draws, as one has only 23 bits.
            coarse = tf.cast(_draw("uniform", stream, *arguments), tf.float64)
            fine = tf.cast(_draw("uniform", stream + 1, *arguments), tf.float64)
            low, high = limits
            span = tf.cast(high, tf.float64) - tf.cast(low, tf.float64)
            return low + tf.cast((coarse + fine / 2**23) * span, dtype)

        scalars = [*_PLACE.values(), *[dtype] * len(bounds)]
        specs = [tf.TensorSpec([known.rank], shape_dtype), *(tf.TensorSpec([], d) for d in scalars)]
        function = tf.function(draw, autograph=False).get_concrete_function(*specs)
        return _spliced(function, [node.input[0], *place, *bounds], node, outermost)


def _draw(
    kind: str,
    stream: int,
    shape: tf.Tensor,
    known: tf.TensorShape,
    width: int | None,
    place: Place,
    rows: tf.Tensor,
) -> tf.Tensor:
    """`known` is the static part of `shape`, and `width` the numbers for an example, if known."""
    draw = layers.normal if kind == "normal" else layers.uniform
    if width is not None:
        return tf.reshape(draw(rows, width, place, stream), shape)
    size = known.num_elements() if known.is_fully_defined() else tf.reduce_prod(shape)
    # Only the batch has no fixed size, so any other draw is shared by all its windows.
    if known.rank == 0 or known[0] is not None:
        return tf.reshape(draw(1, size, place._replace(row=0), stream), shape)
    rows = tf.maximum(rows, 1)
    values = draw(rows, -(-size // rows), place, stream)
    return tf.reshape(tf.reshape(values, [-1])[:size], shape)


def _spliced(function: Any, inputs: list[str], replaced: NodeDef, outermost: bool) -> list[NodeDef]:
    """Returns a function's nodes, renamed to stand where `replaced` stood."""
    if outermost:  # A graph and the body of a function name their tensors in different ways.
        nodes = [node for node in function.graph.as_graph_def().node if node.op != "Placeholder"]
        arguments = [tensor.op.name for tensor in function.inputs]
    else:
        definition = copy.deepcopy(function.function_def)
        nodes = list(definition.node_def)
        arguments = [argument.name for argument in definition.signature.input_arg]
    given = dict(zip(arguments, inputs, strict=True))
    result = function.outputs[0].op.name
    prefix = f"{replaced.name}/keyed/"
    for node in nodes:
        node.input[:] = [given.get(name, prefix + name) for name in node.input]
        if node.name == result and "_output_shapes" in replaced.attr:
            node.attr["_output_shapes"].CopyFrom(replaced.attr["_output_shapes"])
        node.name = replaced.name if node.name == result else prefix + node.name
    return nodes


def _data_inputs(node: NodeDef) -> list[str]:
    return [name for name in node.input if not name.startswith("^")]


def _shape_of(node: NodeDef) -> tf.TensorShape:
    known = node.attr.get("_output_shapes")
    return tf.TensorShape(known.list.shape[0] if known else None)
