"""Executes a plan. It needs JAX and NumPy, and no TensorFlow."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from fedsim.runtime.clients import CorpusCohort
from fedsim.runtime.compiler.plan import Function, Plan, ServerStep
from fedsim.runtime.lanes import totals
from fedsim.runtime.lanes.client_pass import ByMember, ClientPassProgram
from fedsim.runtime.lanes.device_data import DeviceData
from fedsim.runtime.lanes.interpreter import check_operations
from fedsim.runtime.lanes.machine import Jitted, Machine
from fedsim.runtime.lanes.padded import Array
from fedsim.runtime.lanes.totals import Value


class Executor:
    """Loads plans onto a machine. They share the examples and frozen weights on its devices."""

    def __init__(self, machine: Machine, frozen_weight: Callable[[str], Array]):
        """`frozen_weight` returns the values of the one with a name."""
        self.machine = machine
        self._frozen = functools.cache(
            lambda name: jax.device_put(frozen_weight(name), machine.server)
        )
        self._data = {device: DeviceData(device, machine.memory) for device in machine.devices}

    def load(self, plan: Plan) -> "LoadedPlan":
        """Raises `CannotLowerError` if the plan has an operation that lanes lack."""
        for step in plan.steps:
            check_operations(step.function)
        frozen = {slot: self._frozen(name) for name, slot in plan.frozen.items()}
        return LoadedPlan(plan, self.machine, self._data, frozen)


class LoadedPlan:
    """A plan with a program for each of its steps. The programs are compiled on first use."""

    def __init__(
        self,
        plan: Plan,
        machine: Machine,
        data: dict[jax.Device, DeviceData],
        frozen: dict[int, Array],
    ):
        self.plan = plan
        self._frozen = frozen  # By slot.
        self._machine = machine
        self._programs: list[_ServerProgram | ClientPassProgram] = []
        for step in plan.steps:
            if isinstance(step, ServerStep):
                self._programs.append(_ServerProgram(step, machine))
            else:
                self._programs.append(ClientPassProgram(plan, step, machine, data))

    def run(self, arguments: Sequence[Array], cohort: CorpusCohort) -> list[Array | ByMember]:
        """Runs the plan. Results stay on the device, except for rows and what clients keep."""
        results = self._run_steps(arguments, cohort, only_trace=False)
        at_server = [result for result in results if not isinstance(result, list)]
        for array in jax.tree.leaves(at_server):
            if array.ndim == 0:  # Such as a metric, which is about to be read.
                array.copy_to_host_async()
        return [
            result.to_numpy() if isinstance(result, totals.Rows) else result for result in results
        ]

    def check_runnable(self, arguments: Sequence[Array], cohort: CorpusCohort) -> None:
        """Traces all that `run` would run, and so raises the `CannotLowerError` that it would."""
        self._run_steps(arguments, cohort, only_trace=True)

    def _run_steps(
        self, arguments: Sequence[Array], cohort: CorpusCohort, only_trace: bool
    ) -> list[Value | ByMember]:
        server = self._machine.server
        # What a slot holds depends on the step that fills it.
        slots: dict[int, Any] = dict(self._frozen)
        with jax.enable_x64(True), jax.default_device(server):
            for slot, argument in zip(self.plan.arguments, arguments, strict=True):
                is_on_device = isinstance(argument, jax.Array)
                slots[slot] = argument if is_on_device else jax.device_put(argument, server)
            for program in self._programs:
                if isinstance(program, _ServerProgram):
                    run_server = program.trace if only_trace else program.run
                    outputs = run_server([slots[slot] for slot in program.step.inputs])
                    slots.update(zip(program.step.outputs, outputs, strict=True))
                else:
                    run_clients = program.trace if only_trace else program.run
                    results = run_clients([slots[slot] for slot in program.step.shared], cohort)
                    slots.update(zip(program.step.totals + program.step.kept, results, strict=True))
        return [slots[slot] for slot in self.plan.results]


class _ServerProgram:
    """A server step. What it only passes on, such as the weights of a broadcast, is not copied."""

    def __init__(self, step: ServerStep, machine: Machine):
        self.step = step
        function = step.function
        self._computed = [result for result in function.results if result >= function.num_arguments]
        self._jitted = _jit_server_function(function.computing(self._computed), machine)

    def run(self, inputs: list[Value]) -> list[Value]:
        return self._all_results(inputs, self._jitted(inputs))

    def trace(self, inputs: list[Value]) -> list[Value]:
        """Returns the shapes and types of the results, and computes nothing."""
        return self._all_results(inputs, self._jitted.eval_shape(inputs))

    def _all_results(self, inputs: list[Value], computed: list[Value]) -> list[Value]:
        by_number = dict(enumerate(inputs))
        by_number.update(zip(self._computed, computed, strict=True))
        return [by_number[result] for result in self.step.function.results]


def _jit_server_function(function: Function, machine: Machine) -> Jitted:
    def server_step(inputs: list[Value]) -> list[Value]:
        results = machine.interpret(function, [totals.as_tensor(value) for value in inputs])
        return [totals.as_value(tensor) for tensor in results]

    return machine.jit(server_step)


@jax.jit
def all_finite(arrays: list[jax.Array]) -> jax.Array:
    """Checks for NaN and infinity on the device, so that the arrays need not be fetched."""
    return jnp.array([jnp.isfinite(array).all() for array in arrays]).all()
