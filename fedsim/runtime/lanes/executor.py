"""Executes a plan. It needs JAX and NumPy, and no TensorFlow."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.clients import CorpusCohort
from fedsim.runtime.compiler.plan import Function, Plan, ServerStep
from fedsim.runtime.lanes import totals
from fedsim.runtime.lanes.client_pass import ClientPass
from fedsim.runtime.lanes.corpora import Corpora
from fedsim.runtime.lanes.interpreter import check_operations
from fedsim.runtime.lanes.machine import Machine


class Executor:
    """Its plans share the corpora that are on the devices."""

    def __init__(self, machine: Machine):
        self.machine = machine
        self._corpora = {device: Corpora(device, machine.memory) for device in machine.devices}

    def load(self, plan: Plan) -> "LoadedPlan":
        for step in plan.steps:
            check_operations(step.function)
        return LoadedPlan(plan, self.machine, self._corpora)


class LoadedPlan:
    def __init__(self, plan: Plan, machine: Machine, corpora: dict[Any, Corpora]):
        self.plan = plan
        self._machine = machine
        self._programs = [
            _ServerProgram(step.function, machine)
            if isinstance(step, ServerStep)
            else ClientPass(plan, step, machine, corpora)
            for step in plan.steps
        ]

    def run(self, arguments: Sequence[Any], cohort: CorpusCohort) -> list[Any]:
        """Results stay on the device, except for rows, and for the lists of what clients keep."""
        results = self._steps(arguments, cohort, lambda program: program)
        for result in jax.tree.leaves([r for r in results if not isinstance(r, list)]):
            if not result.ndim:  # Such as a metric, which is about to be read.
                result.copy_to_host_async()
        return [
            np.asarray(result.array)[: int(result.length)]
            if isinstance(result, totals.Rows)
            else result
            for result in results
        ]

    def rehearse(self, arguments: Sequence[Any], cohort: CorpusCohort) -> None:
        """Traces all that `run` would run, and so raises the CannotLowerError that it would."""
        self._steps(arguments, cohort, lambda program: program.shapes)

    def _steps(
        self, arguments: Sequence[Any], cohort: CorpusCohort, method: Callable[[Any], Any]
    ) -> list[Any]:
        server = self._machine.devices[0]
        with jax.enable_x64(True), jax.default_device(server):
            known = {
                slot: given if isinstance(given, jax.Array) else jax.device_put(given, server)
                for slot, given in zip(self.plan.arguments, arguments, strict=True)
            }
            for step, program in zip(self.plan.steps, self._programs, strict=True):
                if isinstance(step, ServerStep):
                    slots = step.outputs
                    found = method(program)([known[slot] for slot in step.inputs])
                else:
                    slots = step.totals + step.kept
                    found = method(program)([known[slot] for slot in step.shared], cohort)
                known.update(zip(slots, found, strict=True))
        return [known[slot] for slot in self.plan.results]


class _ServerProgram:
    """What the function only passes on, such as the weights of a broadcast, is not copied."""

    def __init__(self, function: Function, machine: Machine):
        self._results = function.results
        self._made = [result for result in function.results if result >= function.num_arguments]
        self._jitted = machine.jit(
            functools.partial(_serve, function.computing(self._made), machine)
        )

    def __call__(self, inputs: list[Any]) -> list[Any]:
        return self._with_passed_on(inputs, self._jitted(inputs))

    def shapes(self, inputs: list[Any]) -> list[Any]:
        return self._with_passed_on(inputs, self._jitted.eval_shape(inputs))

    def _with_passed_on(self, inputs: list[Any], made: list[Any]) -> list[Any]:
        known = dict(enumerate(inputs)) | dict(zip(self._made, made, strict=True))
        return [known[result] for result in self._results]


def _serve(function: Function, machine: Machine, inputs: list[totals.Value]) -> list[totals.Value]:
    results = machine.interpret(function, [totals.as_tensor(value) for value in inputs])
    return [totals.as_value(tensor) for tensor in results]


@jax.jit
def all_finite(arrays: list[jax.Array]) -> jax.Array:
    return jnp.array([jnp.isfinite(array).all() for array in arrays]).all()
