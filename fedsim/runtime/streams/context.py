"""The TFF context that executes computations in this process."""

import weakref
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.runtime import values
from fedsim.runtime.clients import Cohort
from fedsim.runtime.compiler import dataflow
from fedsim.runtime.compiler.dataflow import Tree, Value, Where
from fedsim.runtime.compiler.stages import ClientPass
from fedsim.runtime.interface import Runtime
from fedsim.runtime.streams.client_pass import (
    BoundPass,
    ClientTensors,
    CohortColumn,
    PartialResult,
)
from fedsim.runtime.streams.pool import StreamPool
from fedsim.runtime.streams.program import ClientFunctions, Program, ServerFunction, compile_for


class LocalContext(Runtime):
    """Compiles each computation once, and runs its clients on a pool of threads.

    Args:
      workers: Clients that run at once; by default one a core.
      devices: TensorFlow's names of the devices for clients. The server uses the first.
      return_tensors: Leave results on their device, instead of returning NumPy arrays as TFF does.
      default_num_clients: The number of clients in a call that has no argument at the clients.
    """

    def __init__(
        self,
        workers: int | None = None,
        devices: Sequence[str] = ("/device:CPU:0",),
        return_tensors: bool = False,
        default_num_clients: int = 0,
    ):
        self._pool = StreamPool(workers, devices)
        self._return_tensors = return_tensors
        self._default_num_clients = default_num_clients
        self._programs: dict[int, Program] = {}
        names = ", ".join(name.removeprefix("/device:") for name in self._pool.devices)
        self.description = f"{names}, {self._pool.num_streams} at a time"

    def close(self) -> None:
        self._pool.close()

    def invoke(self, comp: tff.Computation, arg: object) -> Any:
        program = self._compile(comp)
        signature = comp.type_signature
        call = _Invocation(self._default_num_clients, as_numpy=not self._return_tensors)
        with tf.device(self._pool.devices[0]):
            if signature.parameter is not None:
                call.set_argument(arg, signature.parameter, program.argument)
            for index, stage in enumerate(program.stages):
                if stage.server:
                    call.run_server_step(stage.server)
                if stage.clients:
                    total = self._run_clients(call.bind(stage.clients), comp, index)
                    call.store(stage.clients.client_pass, total)
        result = call.result(signature.result, program.result)
        return tff.types.type_to_py_container(result, signature.result)

    def _run_clients(self, bound: BoundPass, comp: tff.Computation, stage: int) -> PartialResult:
        """Runs one pass. `comp` and `stage` say which, for a subclass that runs it elsewhere."""
        return self._pool.run(bound)

    def _compile(self, comp: tff.Computation) -> Program:
        key = id(comp)  # Hashing a computation would serialise all of it.
        if key not in self._programs:
            self._programs[key] = compile_for(self._pool.devices, comp)
            weakref.finalize(comp, self._programs.pop, key).atexit = False
        return self._programs[key]


class _Invocation:
    """The tensors of one call of a program, by the symbolic values that they stand for."""

    def __init__(self, default_num_clients: int, as_numpy: bool):
        self._at_server: dict[Value, tf.Tensor] = {}
        self._at_clients: dict[Value, ClientTensors] = {}
        self._num_clients = default_num_clients
        self._has_client_argument = False
        self._as_numpy = as_numpy

    def set_argument(self, argument: Any, type_spec: tff.Type, tree: Tree) -> None:
        """Records the tensors of an argument, whose symbolic values are `tree`."""
        if isinstance(type_spec, tff.StructType):
            parts = values.parts(argument, type_spec)
            for part, part_type, subtree in zip(
                parts, type_spec, dataflow.members(tree), strict=True
            ):
                self.set_argument(part, part_type, subtree)
        elif values.at_clients(type_spec):
            self._set_client_argument(argument, type_spec.member, dataflow.leaves(tree))
        else:
            tensors = values.flatten(argument, values.member_type(type_spec))
            self._at_server.update(zip(dataflow.leaves(tree), tensors, strict=True))

    def run_server_step(self, function: ServerFunction) -> None:
        outputs = function.run([self._at_server[value] for value in function.step.inputs])
        self._at_server.update(zip(function.step.outputs, outputs, strict=True))

    def bind(self, functions: ClientFunctions) -> BoundPass:
        """Returns a client pass with this call's tensors as its inputs."""
        client_pass = functions.client_pass
        return BoundPass(
            functions,
            shared=[self._at_server[value] for value in client_pass.shared],
            zero=[self._at_server[value] for value in client_pass.zero],
            own=[self._at_clients[value] for value in client_pass.own],
            num_clients=self._num_clients,
        )

    def store(self, client_pass: ClientPass, total: PartialResult) -> None:
        """Records the outputs of a client pass.

        A client keeps None if it was skipped, or if the cohort's receiver has its vector.
        """
        self._at_server.update(zip(client_pass.totals, total.sums, strict=True))
        for index, value in enumerate(client_pass.kept):
            self._at_clients[value] = [
                total.kept[member][index] if member in total.kept else None
                for member in range(self._num_clients)
            ]

    def result(self, type_spec: tff.Type, tree: Tree) -> object:
        """Returns the value that `tree` stands for, with `Struct`s for its structures."""
        if isinstance(type_spec, tff.StructType):
            elements = tff.structure.iter_elements(type_spec)
            parts = [
                (name, self.result(part_type, subtree))
                for (name, part_type), subtree in zip(elements, dataflow.members(tree), strict=True)
            ]
            return tff.structure.Struct(parts)
        leaves = dataflow.leaves(tree)
        member_type = values.member_type(type_spec)
        if not values.at_clients(type_spec):
            tensors = (self._at_server[value] for value in leaves)
            return values.rebuild(tensors, member_type, self._as_numpy)
        if isinstance(member_type, tff.TensorType):  # With many clients, this short cut shows.
            by_member = self._at_clients.get(leaves[0])
            if isinstance(by_member, list) and all(tensor is None for tensor in by_member):
                return by_member
        clients = []
        for member in range(self._num_clients):
            tensors = (self._client_tensor(value, member) for value in leaves)
            clients.append(values.rebuild(tensors, member_type, self._as_numpy))
        return clients

    def _set_client_argument(
        self, clients: Sequence[object], member_type: tff.Type, leaves: list[Value]
    ) -> None:
        if self._has_client_argument and len(clients) != self._num_clients:
            raise ValueError(f"Got values for both {self._num_clients} and {len(clients)} clients.")
        self._has_client_argument = True
        self._num_clients = len(clients)
        if isinstance(clients, Cohort):
            for index, value in enumerate(leaves):
                self._at_clients[value] = CohortColumn(clients, index)
        else:
            rows = [values.flatten(client, member_type) for client in clients]
            for index, value in enumerate(leaves):
                self._at_clients[value] = [row[index] for row in rows]

    def _client_tensor(self, value: Value, member: int) -> tf.Tensor:
        if value.where is not Where.CLIENT:  # It was broadcast.
            return self._at_server[value]
        tensors = self._at_clients[value]
        if isinstance(tensors, CohortColumn):
            return tf.nest.flatten(tensors.cohort[member])[tensors.index]
        return tensors[member]
