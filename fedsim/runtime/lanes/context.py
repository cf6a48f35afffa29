"""The TFF context that runs computations over a corpus's clients as lanes."""

import logging
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import tensorflow_federated as tff

from fedsim.base.errors import InputError
from fedsim.runtime import values
from fedsim.runtime.clients import CorpusCohort
from fedsim.runtime.compiler.lowering import lower
from fedsim.runtime.compiler.plan import CannotLowerError
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.interface import Runtime
from fedsim.runtime.lanes import executor
from fedsim.runtime.lanes.executor import Executor, LoadedPlan
from fedsim.runtime.lanes.machine import Device, Machine, Settings
from fedsim.runtime.streams.context import LocalContext

_log = logging.getLogger(__name__)


class LanesContext(Runtime):
    """`placement` names TensorFlow's devices, for computations that cannot be lowered.

    A computation without clients runs on TensorFlow's CPU, so initial weights equal the streams'.
    """

    def __init__(self, config: MachineConfig, devices: Sequence[Device], placement: Sequence[str]):
        settings = Settings(config.lanes, config.precision, config.memory_limit_mb)
        self._config = config
        self._executor = Executor(Machine(devices, settings))
        self._on_cpu = LocalContext(1)
        self._by_placement = LocalContext(config.workers, placement, return_tensors=True)
        self._plans: dict[int, LoadedPlan | None] = {}  # None for one that cannot be lowered.
        self._reasons: set[str] = set()
        names = ", ".join(f"{device.platform.upper()}:{device.id}" for device in devices)
        self.description = f"{names}, as lanes in {config.precision}"

    def close(self) -> None:
        self._executor.machine.close()
        self._on_cpu.close()
        self._by_placement.close()

    def invoke(self, comp: tff.Computation, arg: Any) -> Any:
        signature = comp.type_signature
        if signature.parameter is None or not _has_clients(signature.parameter):
            return self._on_cpu.invoke(comp, arg)
        try:
            if plan := self._plan(comp):
                arguments, cohort = _arguments(arg, signature.parameter)
                result = _result(iter(plan.run(arguments, cohort)), signature.result)
                return tff.types.type_to_py_container(result, signature.result)
        except CannotLowerError as error:
            self._give_up(comp, error)
        return self._by_placement.invoke(comp, arg)

    def rehearse(self, calls: Iterable[tuple[tff.Computation, Any]]) -> None:
        for comp, arg in calls:
            try:
                if plan := self._plan(comp):
                    plan.rehearse(*_arguments(arg, comp.type_signature.parameter))
            except CannotLowerError as error:
                self._give_up(comp, error)

    def all_finite(self, tensors: list[Any]) -> bool:
        if all(isinstance(tensor, jax.Array) for tensor in tensors):
            return bool(executor.all_finite(tensors))
        return super().all_finite(tensors)

    def _plan(self, comp: tff.Computation) -> LoadedPlan | None:
        key = id(comp)  # Hashing a computation would serialise all of it.
        if key not in self._plans:
            weakref.finalize(comp, self._plans.pop, key, None).atexit = False
            self._plans[key] = self._executor.load(lower(comp))
        return self._plans[key]

    def _give_up(self, comp: tff.Computation, error: CannotLowerError) -> None:
        if flag := self._config.flag_for_lanes:
            raise InputError(
                f"{flag} cannot run this model and algorithm, because {error}. Remove it, or use "
                "--execution=streams, to run them on TensorFlow."
            ) from error
        self._plans[id(comp)] = None
        if str(error) not in self._reasons:
            self._reasons.add(str(error))
            _log.warning("Running by TensorFlow's placement, which is slower, because %s.", error)


def _has_clients(kind: tff.Type) -> bool:
    if isinstance(kind, tff.StructType):
        return any(map(_has_clients, kind))
    return values.at_clients(kind)


def _arguments(arg: Any, kind: tff.Type) -> tuple[list[Any], CorpusCohort]:
    """Returns the arrays at the server, and the cohort."""
    leaves = list(_leaves(arg, kind))
    cohorts = [leaf for leaf in leaves if isinstance(leaf, CorpusCohort)]
    if len(cohorts) != 1:
        raise CannotLowerError("it does not take one cohort")
    return [leaf for leaf in leaves if leaf is not cohorts[0]], cohorts[0]


def _leaves(value: Any, kind: tff.Type) -> Iterator[Any]:
    if values.at_clients(kind):
        if not isinstance(value, CorpusCohort):
            raise CannotLowerError("its clients are not those of a corpus")
        yield value
    elif isinstance(kind, tff.FederatedType):
        yield from _leaves(value, kind.member)
    elif isinstance(kind, tff.StructType):
        for member in zip(values.parts(value, kind), kind, strict=True):
            yield from _leaves(*member)
    else:
        yield value if isinstance(value, jax.Array) else np.asarray(value, kind.dtype)


def _result(leaves: Iterator[Any], kind: tff.Type) -> Any:
    if isinstance(kind, tff.StructType):
        members = tff.structure.iter_elements(kind)
        return tff.structure.Struct([(name, _result(leaves, member)) for name, member in members])
    if not values.at_clients(kind):
        return values.rebuild(leaves, getattr(kind, "member", kind), as_numpy=False)
    by_member = [next(leaves) for _ in tff.structure.flatten(kind.member)]
    return [values.rebuild(iter(own), kind.member, False) for own in zip(*by_member, strict=True)]
