"""A TFF computation as a few TensorFlow functions for each of its stages."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.runtime.compiler import dataflow, tracing
from fedsim.runtime.compiler.dataflow import Tree, Value, Where
from fedsim.runtime.compiler.stages import ClientPass, ServerStep, Stage, Tensors, plan_stages
from fedsim.runtime.streams.functions import Function
from fedsim.runtime.streams.native import library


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
      add_block: Takes (shared, sums, columns, num_clients), and returns the new sums. It is None
        if the clients keep anything, or if their tensors cannot be packed into columns.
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
            specs = [shared, sums, columns, tf.TensorSpec([], tf.int32)]
            if not client_pass.kept:
                self.add_block = Function(self._emit_block, specs, options, use_kernel)
            elif keeps_for_receiver:
                specs = [*specs, _column_spec(client_pass.kept[0].spec).values]
                self.add_block_keeping = Function(self._emit_block, specs, options, use_kernel)

    def _emit_block(
        self,
        shared: Tensors,
        sums: Tensors,
        columns: list[TensorColumn],
        num_clients: tf.Tensor,
        *matrices: tf.Tensor,
    ) -> Tensors:
        def has_more(index: tf.Tensor, *_: Tensors) -> tf.Tensor:
            return index < num_clients

        def add_next(
            index: tf.Tensor, sums: Tensors, matrices: Tensors
        ) -> tuple[tf.Tensor, Tensors, Tensors]:
            next_index = index + 1
            own = [_client_tensor(column, index) for column in columns]
            sums, kept = self.client_pass.emit_client(shared, sums, own)
            pairs = zip(matrices, kept, strict=True)
            return next_index, sums, [_set_row(matrix, index, row) for matrix, row in pairs]

        start = (0, sums, list(matrices))
        sum_shapes = [value.spec.shape for value in self.client_pass.before]
        shapes = (tf.TensorShape([]), sum_shapes, [matrix.shape for matrix in matrices])
        _, sums, filled = tf.while_loop(has_more, add_next, start, shapes, parallel_iterations=1)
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
