"""A TFF computation as a few TensorFlow functions for each of its stages."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.runtime.compiler import dataflow, tracing
from fedsim.runtime.compiler.dataflow import Tree, Value
from fedsim.runtime.compiler.stages import ClientPass, ServerStep, Tensors, plan_stages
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
      merge: Takes (shared, left, right), and returns the merged sums.
    """

    def __init__(self, client_pass: ClientPass, use_kernel: bool):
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
        if all(map(_can_be_packed, own)) and not client_pass.kept:
            columns = [_column_spec(spec) for spec in own]
            specs = [shared, sums, columns, tf.TensorSpec([], tf.int32)]
            self.add_block = Function(self._emit_block, specs, options, use_kernel)

    def _emit_block(
        self, shared: Tensors, sums: Tensors, columns: list[TensorColumn], num_clients: tf.Tensor
    ) -> Tensors:
        def has_more(index: tf.Tensor, _: Tensors) -> tf.Tensor:
            return index < num_clients

        def add_next(index: tf.Tensor, sums: Tensors) -> tuple[tf.Tensor, Tensors]:
            next_index = index + 1
            own = [_client_tensor(column, index) for column in columns]
            sums, _ = self.client_pass.emit_client(shared, sums, own)
            return next_index, sums

        shapes = (tf.TensorShape([]), [value.spec.shape for value in self.client_pass.before])
        _, sums = tf.while_loop(has_more, add_next, (0, sums), shapes, parallel_iterations=1)
        return sums


class CompiledStage(NamedTuple):
    """The functions of one stage. Either part may be missing."""

    server: ServerFunction | None
    clients: ClientFunctions | None


class Program(NamedTuple):
    """A compiled computation: its symbolic argument and result, and the stages between them."""

    argument: Tree
    result: Tree
    stages: list[CompiledStage]


def compile_for(devices: Sequence[str], computation: tff.Computation) -> Program:
    """Compiles a computation for these devices. Each function is traced when it is first called."""
    on_cpus = all("CPU" in device for device in devices)
    on_one_cpu = on_cpus and len(devices) == 1  # A copy between two devices is asynchronous.
    traced = tracing.trace(computation, on_one_cpu, on_gpu=not on_cpus)
    use_kernel = on_cpus and library.load()
    stages = []
    for stage in plan_stages(dataflow.leaves(traced.result)):
        server = ServerFunction(stage.server, use_kernel) if stage.server else None
        clients = ClientFunctions(stage.clients, use_kernel) if stage.clients else None
        stages.append(CompiledStage(server, clients))
    return Program(traced.argument, traced.result, stages)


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


def _client_tensor(column: TensorColumn, index: tf.Tensor) -> tf.Tensor:
    """Does what `Column.of` does, in a third of the operations that indexing would take."""
    if column.bounds is None:
        return tf.gather(column.values, index)
    start, end = tf.split(tf.gather(column.bounds, index + [0, 1]), 2)  # noqa: RUF005
    rows = tf.strided_slice(column.values, start, end, tf.ones(1, tf.int64))
    rows.set_shape(column.values.shape)
    return rows
