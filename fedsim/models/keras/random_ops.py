"""Rewrites the random draws of a traced graph into functions of their place in the run.

Dropout, Keras's other random layers, `keras.random` and `tf.random` all end in the few operations
that are replaced here.
"""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.model import Place
from fedsim.models import random_draws
from fedsim.models.keras import graphs
from fedsim.models.keras.graphs import GraphDef, NodeDef, node_of

if TYPE_CHECKING:
    from tensorflow.core.framework.function_pb2 import FunctionDef

# Maps a graph, names of its tensors and a number of examples to the values of those tensors.
Evaluate = Callable[[GraphDef, list[str], int], list[np.ndarray]]

# What a draw depends on: the three parts of a `Place`, and the number of examples in the window.
_PLACE_DTYPES = {"key": tf.int64, "step": tf.int32, "row": tf.int32, "rows": tf.int32}

# The distribution that each operation draws from.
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
_BITS_PER_DRAW = 23  # The random bits in a uniform float32.


def keyed_by_place(
    graph: GraphDef, place: Sequence[str], seed_states: Iterable[str], evaluate: Evaluate, flag: str
) -> GraphDef:
    """Returns the graph with every draw replaced.

    Args:
      graph: A traced call, with the shapes of its tensors.
      place: The names of the place's key, step and row, and of the number of examples.
      seed_states: The names of the tensors that hold the states of seed generators.
      evaluate: Runs a part of a graph.
      flag: Names the model in a message.
    """
    generators = set(map(node_of, seed_states))
    # The first pass gives a graph that can be run, to measure its draws. The second uses that.
    first_pass = _Rewriter(graph, widths={}, flag=flag)
    rewritten = first_pass.rewrite(place, generators)
    widths = _measure_widths(rewritten, first_pass.outermost_draws, evaluate)
    if not widths:
        return rewritten
    return _Rewriter(graph, widths, flag).rewrite(place, generators)


def _measure_widths(graph: GraphDef, draws: list[NodeDef], evaluate: Evaluate) -> dict[str, int]:
    """Finds how many numbers each draw takes for an example, where that is a constant.

    The static shape does not tell, since a layer may have folded another axis into the batch's.
    """
    graph = copy.deepcopy(graph)
    graphs.make_portable(graph)
    candidates = [node for node in draws if _may_have_constant_width(graph, node)]
    if not candidates:
        return {}
    shape_tensors = [graphs.tensor_of(node.input[0]) for node in candidates]
    sizes_for_two = map(math.prod, evaluate(graph, shape_tensors, 2))
    sizes_for_three = map(math.prod, evaluate(graph, shape_tensors, 3))
    widths = {}
    for node, for_two, for_three in zip(candidates, sizes_for_two, sizes_for_three, strict=True):
        if 3 * for_two == 2 * for_three:
            widths[node.name] = int(for_two) // 2
    return widths


def _may_have_constant_width(graph: GraphDef, draw: NodeDef) -> bool:
    shape = graphs.output_shape(draw)
    if not shape.rank or shape[0] is not None or not shape[1:].is_fully_defined():
        return False
    sources_of_shape = graphs.needed_nodes(graph, [draw.input[0]])
    return not any(_SIZED_BY_VALUES.search(node.op) for node in sources_of_shape)


class _Rewriter:
    """One pass over a graph and the functions that it calls.

    In its methods, `place` names the tensors of `_PLACE_DTYPES`, and `seeded` names the nodes and
    arguments that come from a seed generator. `outermost` is False within a function.
    """

    def __init__(self, graph: GraphDef, widths: dict[str, int], flag: str):
        self._graph = graph
        self._widths = widths
        self._flag = flag
        self._library = {function.signature.name: function for function in graph.library.function}
        self._num_streams = 0  # Draws take streams in the order in which the model made them.
        self.outermost_draws: list[NodeDef] = []

    def rewrite(self, place: Sequence[str], seeded: set[str]) -> GraphDef:
        """Returns a copy of the graph in which the draws are replaced."""
        nodes = self._rewrite_nodes(self._graph.node, place, seeded, outermost=True)
        rewritten = GraphDef(node=nodes, versions=self._graph.versions)
        rewritten.library.function.extend(self._library.values())
        return rewritten

    def _rewrite_nodes(
        self, nodes: Iterable[NodeDef], place: Sequence[str], seeded: set[str], outermost: bool
    ) -> list[NodeDef]:
        seeded = set(seeded)
        rewritten = []
        for node in nodes:
            has_seed = any(node_of(name) in seeded for name in graphs.data_inputs(node))
            if node.op in _STATEFUL or (has_seed and node.op in _STATELESS):
                rewritten += self._replace_draw(node, place, outermost)
            elif any(graphs.function_references(node)):
                rewritten.append(self._rewrite_call(node, place, seeded))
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

    def _rewrite_call(self, original: NodeDef, place: Sequence[str], seeded: set[str]) -> NodeDef:
        """Returns a branch or a call whose functions get the place, if any of them draws."""
        node = copy.deepcopy(original)
        inputs = graphs.data_inputs(node)
        control_inputs = node.input[len(inputs) :]
        references = list(graphs.function_references(node))
        streams_before = self._num_streams
        functions = [self._rewrite_function(one.name, inputs, seeded) for one in references]
        if self._num_streams == streams_before:
            return original
        if not _CALLS_ONCE.search(node.op):
            raise InputError(
                f'{self._flag} draws inside a loop (in "{node.name}"), which would repeat the '
                "numbers at every step. Draw before the loop, or use a recurrent layer's own "
                "dropout and recurrent_dropout."
            )
        for reference, function in zip(references, functions, strict=True):
            name = f"{reference.name}_keyed{self._num_streams}"
            reference.name = name
            function.signature.name = name
            self._library[name] = function
        node.input[:] = [*inputs, *place, *control_inputs]
        node.attr["Tin"].list.type.extend(one.as_datatype_enum for one in _PLACE_DTYPES.values())
        return node

    def _rewrite_function(self, name: str, inputs: list[str], seeded: set[str]) -> FunctionDef:
        """Returns a copy of a function that also takes the place. Its caller passes `inputs`."""
        original = self._library[name]
        function = copy.deepcopy(original)
        arguments = function.signature.input_arg
        # They are paired from the end, since a branch's first input is its condition.
        passed = zip(reversed(arguments), reversed(inputs), strict=False)
        inner_seeded = {argument.name for argument, given in passed if node_of(given) in seeded}
        place = []
        for part, dtype in _PLACE_DTYPES.items():
            argument = arguments.add(name=f"fedsim_{part}", type=dtype.as_datatype_enum)
            place.append(argument.name)
        nodes = self._rewrite_nodes(original.node_def, place, inner_seeded, outermost=False)
        function.ClearField("node_def")
        function.node_def.extend(nodes)
        return function

    def _replace_draw(self, node: NodeDef, place: Sequence[str], outermost: bool) -> list[NodeDef]:
        """Returns nodes that do the draw's work. The last of them takes over its name."""
        draw = _Draw(
            distribution=(_STATEFUL | _STATELESS)[node.op],
            dtype=_dtype_attribute(node, "Tout", "dtype"),
            static_shape=graphs.output_shape(node),
            width=self._widths.get(node.name) if outermost else None,
            stream=self._num_streams,
        )
        if outermost:
            self.outermost_draws.append(node)

        inputs = [node.input[0], *place]
        specs = [tf.TensorSpec([draw.static_shape.rank], _dtype_attribute(node, "T", "Tshape"))]
        specs += [tf.TensorSpec([], dtype) for dtype in _PLACE_DTYPES.values()]
        if draw.distribution == "integers":
            inputs += graphs.data_inputs(node)[-2:]  # The lower and the upper bound.
            specs += [tf.TensorSpec([], draw.dtype)] * 2
            self._num_streams += 2
        else:
            self._num_streams += 1

        def replacement(shape: tf.Tensor, *scalars: tf.Tensor) -> tf.Tensor:
            key, step, row, rows, *bounds = scalars
            return draw.values(tf.cast(shape, tf.int32), Place(key, step, row), rows, bounds)

        function = tf.function(replacement, autograph=False).get_concrete_function(*specs)
        return _inlined(function, inputs, node, outermost)


class _Draw(NamedTuple):
    """One random operation of the model."""

    distribution: str
    dtype: tf.DType
    static_shape: tf.TensorShape
    width: int | None  # The numbers that it takes for an example, if that is a constant.
    stream: int

    def values(
        self, shape: tf.Tensor, place: Place, rows: tf.Tensor, bounds: list[tf.Tensor]
    ) -> tf.Tensor:
        """Draws for a window of `rows` examples. Only integers have `bounds`."""
        if self.distribution != "integers":
            return tf.cast(self._floats(shape, place, rows, self.stream), self.dtype)
        # Integers take two draws, as one has too few bits.
        coarse = tf.cast(self._floats(shape, place, rows, self.stream), tf.float64)
        fine = tf.cast(self._floats(shape, place, rows, self.stream + 1), tf.float64)
        low, high = bounds
        span = tf.cast(high, tf.float64) - tf.cast(low, tf.float64)
        return low + tf.cast((coarse + fine / 2**_BITS_PER_DRAW) * span, self.dtype)

    def _floats(self, shape: tf.Tensor, place: Place, rows: tf.Tensor, stream: int) -> tf.Tensor:
        draw = random_draws.normal if self.distribution == "normal" else random_draws.uniform
        if self.width is not None:
            return tf.reshape(draw(rows, self.width, place, stream), shape)
        static = self.static_shape
        size = static.num_elements() if static.is_fully_defined() else tf.reduce_prod(shape)
        # Only the batch has no fixed size, so any other draw is shared by all its windows.
        if static.rank == 0 or static[0] is not None:
            return tf.reshape(draw(1, size, place._replace(row=0), stream), shape)
        rows = tf.maximum(rows, 1)
        width = -(-size // rows)  # Rounded up.
        values = draw(rows, width, place, stream)
        return tf.reshape(tf.reshape(values, [-1])[:size], shape)


def _inlined(
    function: tf.types.experimental.ConcreteFunction,
    inputs: list[str],
    replaced: NodeDef,
    outermost: bool,
) -> list[NodeDef]:
    """Returns a function's nodes, renamed to read `inputs` and to stand where `replaced` stood."""
    if outermost:  # A graph and the body of a function name their tensors in different ways.
        nodes = [node for node in function.graph.as_graph_def().node if node.op != "Placeholder"]
        arguments = [tensor.op.name for tensor in function.inputs]
    else:
        definition = copy.deepcopy(function.function_def)
        nodes = list(definition.node_def)
        arguments = [argument.name for argument in definition.signature.input_arg]
    given = dict(zip(arguments, inputs, strict=True))
    result_name = function.outputs[0].op.name
    prefix = f"{replaced.name}/keyed/"
    for node in nodes:
        node.input[:] = [given.get(name, prefix + name) for name in node.input]
        if node.name != result_name:
            node.name = prefix + node.name
            continue
        node.name = replaced.name
        if "_output_shapes" in replaced.attr:
            node.attr["_output_shapes"].CopyFrom(replaced.attr["_output_shapes"])
    return nodes


def _dtype_attribute(node: NodeDef, name: str, other_name: str) -> tf.DType:
    """Reads a type that some random operations keep under one name, and some under another."""
    return tf.as_dtype(node.attr[name if name in node.attr else other_name].type)
