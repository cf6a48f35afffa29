"""A TFF computation as a few TensorFlow functions for each of its stages."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.runtime.compiler import dataflow, tracing
from fedsim.runtime.compiler.dataflow import Tree, Value, Where
from fedsim.runtime.compiler.stages import ClientPass, ServerStep, Stage, Tensors, plan_stages
from fedsim.runtime.streams.functions import Function
from fedsim.runtime.streams.native import library

# The second block merges with the first. The fourth merges with the third, and then with those two.
_MERGES_AFTER_BLOCK = (0, 1, 0, 2)
MAX_BLOCKS_A_CALL = len(_MERGES_AFTER_BLOCK)

_LoopValues = tuple[Any, ...]


class TensorColumn(NamedTuple):
    """A `clients.Column` as tensors, or as their specs."""

    values: tf.Tensor
    bounds: tf.Tensor | None = None


class ServerFunction:
    """The function of a server step. `run` takes the step's inputs, and returns its outputs."""

    def __init__(self, step: ServerStep, use_kernel: bool):
        self.step = step
        self.run = Function(step.emit, [_specs(step.inputs)], step.options, use_kernel)


class ClientFunctions:
    """The functions of a client pass.

    Attributes:
      add_client: Takes (shared, sums, own). Returns the new sums, and what the client keeps.
      add_block: Takes (shared, sums, columns, block_ends), and returns the new sums of one block,
        or the merged sums of two or four. It is None if the clients keep anything, or if their
        tensors cannot be packed into columns.
      add_block_keeping: The same for clients that keep one vector for a cohort's receiver, or else
        None. It also takes a matrix, which it overwrites with a row for each client and returns
        after the sums.
      merge: Takes (shared, left, right), and returns the merged sums.
    """

    def __init__(self, client_pass: ClientPass, use_kernel: bool, keeps_for_receiver: bool):
        self.client_pass = client_pass
        options = client_pass.options
        shared = _specs(client_pass.shared)
        sums = _specs(client_pass.before)
        own = _specs(client_pass.own)
        self.add_client = Function(
            client_pass.emit_client, [shared, sums, own], options, use_kernel
        )
        self.merge = Function(client_pass.emit_merge, [shared, sums, sums], options, use_kernel)
        self.add_block = None
        self.add_block_keeping = None
        if all(map(_can_be_packed, own)):
            columns = [_column_spec(spec) for spec in own]
            specs = [shared, sums, columns, tf.TensorSpec([None], tf.int32)]
            if not client_pass.kept:
                self.add_block = Function(self._emit_blocks, specs, options, use_kernel)
            elif keeps_for_receiver:
                specs = [*specs, _column_spec(client_pass.kept[0].spec).values]
                self.add_block_keeping = Function(self._emit_blocks, specs, options, use_kernel)

    def _emit_blocks(
        self,
        shared: Tensors,
        start: Tensors,
        columns: list[TensorColumn],
        block_ends: tf.Tensor,
        *matrices: tf.Tensor,
    ) -> Tensors:
        """Adds up each block from `start`, and merges the blocks in the order of a `MergeTree`."""
        scalar = tf.TensorShape([])
        sum_shapes = [value.spec.shape for value in self.client_pass.before]
        matrix_shapes = [matrix.shape for matrix in matrices]

        def add_client(index: tf.Tensor, sums: Tensors, matrices: Tensors) -> _LoopValues:
            own = [_client_tensor(column, index) for column in columns]
            sums, kept = self.client_pass.emit_client(shared, sums, own)
            pairs = zip(matrices, kept, strict=True)
            return index + 1, sums, [_set_row(matrix, index, row) for matrix, row in pairs]

        def add_block(
            block: tf.Tensor,
            first: tf.Tensor,
            last: Tensors,
            before_last: Tensors,
            matrices: Tensors,
        ) -> _LoopValues:
            def merge(count: tf.Tensor, left: Tensors, right: Tensors) -> _LoopValues:
                return count + 1, before_last, self.client_pass.emit_merge(shared, left, right)

            end, sums, matrices = _count_to(
                tf.gather(block_ends, block),
                add_client,
                (first, start, matrices),
                (scalar, sum_shapes, matrix_shapes),
            )
            if sums:
                num_merges = tf.gather(_MERGES_AFTER_BLOCK, block)
                shapes = (scalar, sum_shapes, sum_shapes)
                _, _, sums = _count_to(num_merges, merge, (0, last, sums), shapes)
            return block + 1, end, sums, last, matrices

        _, _, sums, _, filled = _count_to(
            tf.size(block_ends),
            add_block,
            (0, 0, start, start, list(matrices)),
            (scalar, scalar, sum_shapes, sum_shapes, matrix_shapes),
        )
        return [*sums, *filled]


class CompiledStage(NamedTuple):
    """The functions of one stage. Either part may be missing."""

    server: ServerFunction | None
    clients: ClientFunctions | None


class Program(NamedTuple):
    """A compiled computation: its symbolic argument and result, and the stages between them."""

    argument: Tree
    result: Tree
    stages: list[CompiledStage]
    frozen: list[str]  # The names of the frozen weights that it uses.


def compile_for(devices: Sequence[str], computation: tff.Computation) -> Program:
    """Compiles a computation for these devices. Each function is traced when it is first called."""
    on_cpus = all("CPU" in device for device in devices)
    on_one_cpu = on_cpus and len(devices) == 1  # A copy between two devices is asynchronous.
    traced = tracing.trace(computation, on_one_cpu, on_gpu=not on_cpus)
    use_kernel = on_cpus and library.load()
    results = dataflow.leaves(traced.result)
    planned = plan_stages(results)
    receiving_pass = _receiving_pass(planned, results) if on_cpus else None
    stages = []
    for stage in planned:
        server = ServerFunction(stage.server, use_kernel) if stage.server else None
        clients = None
        if stage.clients:
            clients = ClientFunctions(stage.clients, use_kernel, stage.clients is receiving_pass)
        stages.append(CompiledStage(server, clients))
    return Program(traced.argument, traced.result, stages, traced.frozen)


def _receiving_pass(stages: list[Stage], results: list[Value]) -> ClientPass | None:
    """Returns the last pass, if all that it keeps is a vector that `Cohort.receiver` may take."""
    passes = [stage.clients for stage in stages if stage.clients]
    at_clients = [value for value in results if value.where is Where.CLIENT]
    if not passes or len(at_clients) != 1 or passes[-1].kept != at_clients:
        return None
    spec = at_clients[0].spec
    is_vector = spec.shape.rank == 1 and spec.shape.is_fully_defined()
    return passes[-1] if is_vector and spec.dtype == tf.float32 else None


def _specs(values: Sequence[Value]) -> list[tf.TensorSpec]:
    return [value.spec for value in values]


def _can_be_packed(spec: tf.TensorSpec) -> bool:
    """Returns whether clients' tensors of this spec can differ only in their first axis."""
    if spec.dtype == tf.variant or spec.shape.rank is None:
        return False
    return None not in spec.shape.as_list()[1:]


def _column_spec(spec: tf.TensorSpec) -> TensorColumn:
    if spec.shape.is_fully_defined():
        return TensorColumn(tf.TensorSpec([None, *spec.shape], spec.dtype))
    return TensorColumn(spec, bounds=tf.TensorSpec([None], tf.int64))


def _count_to(
    end: tf.Tensor, step: Callable[..., _LoopValues], start: _LoopValues, shapes: _LoopValues
) -> _LoopValues:
    """Repeats `step` until the first of the values has reached `end`."""
    return tf.while_loop(lambda count, *_: count < end, step, start, shapes, parallel_iterations=1)


def _set_row(matrix: tf.Tensor, index: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
    """A scatter would copy the whole matrix for each client, unless the kernel runs the loop."""
    return tf.raw_ops.InplaceUpdate(x=matrix, i=tf.expand_dims(index, 0), v=tf.expand_dims(row, 0))


def _client_tensor(column: TensorColumn, index: tf.Tensor) -> tf.Tensor:
    """Does what `Column.of` does, in a third of the operations that indexing would take."""
    if column.bounds is None:
        return tf.gather(column.values, index)
    start, end = tf.split(tf.gather(column.bounds, index + [0, 1]), 2)  # noqa: RUF005
    rows = tf.strided_slice(column.values, start, end, tf.ones(1, tf.int64))
    rows.set_shape(column.values.shape)
    return rows
