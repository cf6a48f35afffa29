"""The TFF context that runs computations over a corpus's clients as lanes."""

import contextlib
import logging
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import tensorflow_federated as tff

from fedsim.base import frozen
from fedsim.base.errors import InputError
from fedsim.runtime import values
from fedsim.runtime.clients import CorpusCohort
from fedsim.runtime.compiler.lowering import lower
from fedsim.runtime.compiler.plan import CannotLowerError
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.interface import Runtime
from fedsim.runtime.lanes import executor
from fedsim.runtime.lanes.devices import programs_cached_on_disk
from fedsim.runtime.lanes.executor import Executor, LoadedPlan
from fedsim.runtime.lanes.machine import Machine, Settings
from fedsim.runtime.lanes.padded import Array
from fedsim.runtime.streams.context import LocalContext

_log = logging.getLogger(__name__)


class LanesContext(Runtime):
    """Runs computations as lanes on JAX's `devices`.

    A computation that cannot be lowered runs on the TensorFlow devices that `placement` names.
    One without clients runs on TensorFlow's CPU, so that initial weights equal the streams'.
    """

    def __init__(
        self, config: MachineConfig, devices: Sequence[jax.Device], placement: Sequence[str]
    ):
        machine = Machine(devices, Settings(config.lanes, config.precision, config.memory_limit_mb))
        self._config = config
        self._executor = Executor(machine, lambda name: np.asarray(frozen.named(name).value))
        self._on_cpu = LocalContext(1)
        self._fallback = LocalContext(config.workers, placement, return_tensors=True)
        self._plans: dict[int, LoadedPlan | None] = {}  # None for one that cannot be lowered.
        self._logged_reasons: set[str] = set()
        names = ", ".join(f"{device.platform.upper()}:{device.id}" for device in devices)
        self.description = f"{names}, as lanes in {config.precision}"

        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(self._fallback.close)
        self._cleanup.callback(self._on_cpu.close)
        self._cleanup.callback(machine.close)
        if machine.on_gpu:
            self._cleanup.enter_context(programs_cached_on_disk())

    def close(self) -> None:
        self._cleanup.close()

    def invoke(self, comp: tff.Computation, arg: Any) -> Any:
        """Runs a computation as lanes if it can, and otherwise on TensorFlow."""
        signature = comp.type_signature
        if signature.parameter is None or not _has_clients(signature.parameter):
            return self._on_cpu.invoke(comp, arg)
        try:
            if plan := self._plan(comp):
                arguments, cohort = _split_argument(arg, signature.parameter)
                leaves = plan.run(arguments, cohort)
                result = _build_result(iter(leaves), signature.result)
                return tff.types.type_to_py_container(result, signature.result)
        except CannotLowerError as error:
            self._refuse_or_fall_back(comp, error)
        return self._fallback.invoke(comp, arg)

    def check_runnable(self, calls: Iterable[tuple[tff.Computation, Any]]) -> None:
        for comp, arg in calls:
            try:
                if plan := self._plan(comp):
                    arguments, cohort = _split_argument(arg, comp.type_signature.parameter)
                    plan.check_runnable(arguments, cohort)
            except CannotLowerError as error:
                self._refuse_or_fall_back(comp, error)

    def all_finite(self, tensors: list[Any]) -> bool:
        if all(isinstance(tensor, jax.Array) for tensor in tensors):
            return bool(executor.all_finite(tensors))
        return super().all_finite(tensors)

    def _plan(self, comp: tff.Computation) -> LoadedPlan | None:
        """Lowers a computation on first use, and forgets its plan when it is collected."""
        key = id(comp)  # Hashing a computation would serialise all of it.
        if key not in self._plans:
            finalizer = weakref.finalize(comp, self._plans.pop, key, None)
            finalizer.atexit = False
            self._plans[key] = self._executor.load(lower(comp))
        return self._plans[key]

    def _refuse_or_fall_back(self, comp: tff.Computation, error: CannotLowerError) -> None:
        """Raises if the user asked for lanes. Otherwise leaves the computation to TensorFlow."""
        if flag := self._config.flag_for_lanes:
            raise InputError(
                f"{flag} cannot run this model and algorithm, because {error}. Remove it, or use "
                "--execution=streams, to run them on TensorFlow."
            ) from error
        self._plans[id(comp)] = None
        if str(error) not in self._logged_reasons:
            self._logged_reasons.add(str(error))
            _log.warning("Running by TensorFlow's placement, which is slower, because %s.", error)


def _has_clients(value_type: tff.Type) -> bool:
    if isinstance(value_type, tff.StructType):
        return any(map(_has_clients, value_type))
    return values.at_clients(value_type)


def _split_argument(arg: object, value_type: tff.Type) -> tuple[list[Array], CorpusCohort]:
    """Returns the arrays at the server, and the cohort."""
    leaves = list(_leaves(arg, value_type))
    arrays = [leaf for leaf in leaves if not isinstance(leaf, CorpusCohort)]
    cohorts = [leaf for leaf in leaves if isinstance(leaf, CorpusCohort)]
    if len(cohorts) != 1:
        raise CannotLowerError("it does not take one cohort")
    return arrays, cohorts[0]


def _leaves(value: object, value_type: tff.Type) -> Iterator[Array | CorpusCohort]:
    if values.at_clients(value_type):
        if not isinstance(value, CorpusCohort):
            raise CannotLowerError("its clients are not those of a corpus")
        yield value
    elif isinstance(value_type, tff.FederatedType):
        yield from _leaves(value, value_type.member)
    elif isinstance(value_type, tff.StructType):
        for member, member_type in zip(values.parts(value, value_type), value_type, strict=True):
            yield from _leaves(member, member_type)
    elif isinstance(value, jax.Array):
        yield value
    else:
        yield np.asarray(value, value_type.dtype)


def _build_result(leaves: Iterator[Any], value_type: tff.Type) -> object:
    """Takes the next of a plan's results, and nests them as a value of this type."""
    if isinstance(value_type, tff.StructType):
        members = tff.structure.iter_elements(value_type)
        return tff.structure.Struct(
            [(name, _build_result(leaves, member_type)) for name, member_type in members]
        )
    member_type = values.member_type(value_type)
    if not values.at_clients(value_type):
        return values.rebuild(leaves, member_type, as_numpy=False)
    # At clients, each leaf is a list with an array for each client.
    by_leaf = [next(leaves) for _ in tff.structure.flatten(member_type)]
    by_client = zip(*by_leaf, strict=True)
    return [values.rebuild(iter(arrays), member_type, as_numpy=False) for arrays in by_client]
