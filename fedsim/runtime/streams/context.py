"""The TFF context that executes computations in this process."""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.runtime import values
from fedsim.runtime.clients import Cohort
from fedsim.runtime.compiler import dataflow, tracing
from fedsim.runtime.compiler.dataflow import Tree, Value, Where
from fedsim.runtime.compiler.stages import Stage, plan_stages
from fedsim.runtime.interface import Runtime
from fedsim.runtime.streams.client_pass import Fold, Leaf, Partial
from fedsim.runtime.streams.native import library
from fedsim.runtime.streams.pool import Streams


@dataclasses.dataclass(frozen=True)
class Program:
    argument: Tree
    result: Tree
    stages: list[Stage]


def compile_for(devices: Sequence[str], comp: tff.Computation) -> Program:
    on_cpus = all("CPU" in device for device in devices)
    # A copy between two devices is asynchronous.
    on_one_cpu = on_cpus and len(devices) == 1
    argument, result = tracing.trace(comp, on_one_cpu, on_gpu=not on_cpus)
    stages = plan_stages(dataflow.leaves(result), fused=on_cpus and library.load())
    return Program(argument, result, stages)


class LocalContext(Runtime):
    """With `return_tensors`, results stay on their device; else they are NumPy's, as in TFF."""

    def __init__(
        self,
        workers: int | None = None,
        devices: Sequence[str] = ("/device:CPU:0",),
        return_tensors: bool = False,
        default_num_clients: int = 0,
    ):
        self._default_num_clients = default_num_clients
        self._streams, self._as_numpy = Streams(workers, devices), not return_tensors
        self._programs: dict[int, Program] = {}
        names = ", ".join(name.removeprefix("/device:") for name in self._streams.devices)
        self.description = f"{names}, {self._streams.count} at a time"

    def close(self) -> None:
        self._streams.close()

    def invoke(self, comp: tff.Computation, arg: Any) -> Any:
        program, signature = self._compile(comp), comp.type_signature
        call = _Call(self._as_numpy, self._default_num_clients)
        with tf.device(self._streams.devices[0]):
            if signature.parameter is not None:
                call.take(arg, signature.parameter, program.argument)
            for index, stage in enumerate(program.stages):
                call.run(stage, functools.partial(self._fold, comp, index))
        result = call.give(signature.result, program.result)
        return tff.types.type_to_py_container(result, signature.result)

    def _fold(self, comp: tff.Computation, stage: int, fold: Fold) -> Partial:
        return self._streams.run(fold)

    def _compile(self, comp: tff.Computation) -> Program:
        key = id(comp)  # Hashing a computation would serialise all of it.
        if key not in self._programs:
            self._programs[key] = compile_for(self._streams.devices, comp)
            weakref.finalize(comp, self._programs.pop, key).atexit = False
        return self._programs[key]


class _Call:
    """The tensors of one invocation."""

    def __init__(self, as_numpy: bool, default_num_clients: int):
        self._known: dict[Value, Any] = {}
        self._clients: int | None = None
        self._as_numpy, self._default_num_clients = as_numpy, default_num_clients

    @property
    def _count(self) -> int:
        return self._default_num_clients if self._clients is None else self._clients

    def take(self, given: Any, kind: tff.Type, tree: Tree) -> None:
        if isinstance(kind, tff.StructType):
            for member in zip(values.parts(given, kind), kind, tree, strict=True):
                self.take(*member)
            return
        slots = dataflow.leaves(tree)
        tensors: list[Any]
        if not values.at_clients(kind):
            tensors = values.flatten(given, getattr(kind, "member", kind))
        elif self._clients not in (None, len(given)):
            raise ValueError(f"Got values for both {self._clients} and {len(given)} clients.")
        elif isinstance(given, Cohort):
            self._clients, tensors = len(given), [Leaf(given, i) for i in range(len(slots))]
        else:
            rows = [values.flatten(client, kind.member) for client in given]
            self._clients, tensors = len(given), [[r[i] for r in rows] for i in range(len(slots))]
        self._known.update(zip(slots, tensors, strict=True))

    def run(self, stage: Stage, fold: Callable[[Fold], Partial]) -> None:
        known = self._known
        if step := stage.server:
            outputs = step.run([known[value] for value in step.inputs])
            known.update(zip(step.outputs, outputs, strict=True))
        if work := stage.clients:
            count = self._count
            total = fold(Fold(work, known, count))
            known.update(zip(work.totals, total.sums, strict=True))
            for i, value in enumerate(work.kept):
                known[value] = [total.kept[m][i] if m in total.kept else None for m in range(count)]

    def give(self, kind: tff.Type, tree: Tree) -> Any:
        if isinstance(kind, tff.StructType):
            members = zip(tff.structure.iter_elements(kind), tree, strict=True)
            return tff.structure.Struct([(n, self.give(t, part)) for (n, t), part in members])
        slots, member = dataflow.leaves(tree), getattr(kind, "member", kind)
        if not values.at_clients(kind):
            return values.rebuild((self._known[slot] for slot in slots), member, self._as_numpy)
        return [
            values.rebuild((self._of(slot, client) for slot in slots), member, self._as_numpy)
            for client in range(self._count)
        ]

    def _of(self, slot: Value, client: int) -> Any:
        known = self._known[slot]
        if isinstance(known, Leaf):
            return tf.nest.flatten(known.cohort[client])[known.index]
        return known[client] if slot.where is Where.CLIENT else known
