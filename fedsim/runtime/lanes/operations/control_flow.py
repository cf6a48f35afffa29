"""Loops and branches.

Under `jax.vmap` a loop goes on until its last lane is done, and leaves the finished lanes as they
are. So clients take different numbers of steps with no mask of fedsim's own.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from fedsim.runtime.compiler.plan import CannotLowerError, Function
from fedsim.runtime.lanes.loop_values import TensorList, Value, flatten, unflatten, widened
from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import Array, Tensor

Carry = list[list[Array]]  # The arrays of each loop variable that changes.

_MAX_COUNTED_ITERATIONS = 4096
_MAX_WIDENINGS = 4


class Interpreter(Protocol):
    """What loops and branches need of `interpreter.Interpreter`, which imports this module."""

    is_taken: Array | bool

    def __call__(self, function: Function, arguments: Sequence[Value]) -> list[Any]: ...

    def in_branch(self, condition: Array) -> "Interpreter": ...


class _NeedsWidening(Exception):
    """A loop's body gave values that its inputs' specs do not hold, such as more padded ones."""

    def __init__(self, results: list[Value]):
        super().__init__()
        self.results = results


@operation("While", "StatelessWhile")
def while_loop(
    *initial: Value, cond: Function, body: Function, interpreter: Interpreter
) -> list[Value]:
    """Traces the loop, again and with wider variables if its body's results do not fit them."""
    iterations = _count_iterations(initial, cond, body, interpreter)
    if iterations == 0:
        return list(initial)
    values = [_with_capacity(value, iterations) for value in initial]
    for _ in range(_MAX_WIDENINGS):
        try:
            return _Loop(values, cond, body, interpreter).trace(iterations)
        except _NeedsWidening as needed:
            pairs = zip(values, needed.results, strict=True)
            values = [widened(value, result) for value, result in pairs]
    raise CannotLowerError("it has a tensor that grows within a loop")


class _Loop:
    """A loop in JAX. What the body does not change stays out of the carry, and keeps its bounds."""

    def __init__(
        self, initial: list[Value], cond: Function, body: Function, interpreter: Interpreter
    ):
        self._initial = initial
        self._cond = cond
        self._body = body
        self._interpret = interpreter
        self._changing = [index for index, result in enumerate(body.results) if result != index]

    def trace(self, iterations: int | None) -> list[Value]:
        """Returns the final values. `iterations` is None if their number depends on the data."""
        carry = self._to_carry(self._initial)
        if iterations is None:
            carry = jax.lax.while_loop(self._continues, self._step, carry)
        else:
            carry = jax.lax.fori_loop(0, iterations, lambda _, carry: self._step(carry), carry)
        return self._from_carry(carry)

    def _continues(self, carry: Carry) -> Array:
        [continues] = self._interpret(self._cond, self._from_carry(carry))
        return continues.array.reshape(()) & self._interpret.is_taken

    def _step(self, carry: Carry) -> Carry:
        values = self._from_carry(carry)
        results = self._interpret(self._body, values)
        for index in self._changing:
            if widened(values[index], results[index]) is not values[index]:
                raise _NeedsWidening(results)
        return self._to_carry(results)

    def _to_carry(self, values: list[Value]) -> Carry:
        return [flatten(values[index], self._initial[index]) for index in self._changing]

    def _from_carry(self, carry: Carry) -> list[Value]:
        values = list(self._initial)
        for index, arrays in zip(self._changing, carry, strict=True):
            values[index] = unflatten(arrays, self._initial[index])
        return values


def _count_iterations(
    initial: Sequence[Value], cond: Function, body: Function, interpreter: Interpreter
) -> int | None:
    """Returns the number of iterations if the data cannot change it, by counting in NumPy."""
    counters = _variables_behind_condition(cond, body)
    update_counters = body.computing(body.results[index] for index in counters)
    values = list(initial)
    for iterations in range(_MAX_COUNTED_ITERATIONS):
        [continues] = interpreter(cond, values)
        if continues.is_constant and not continues.array:
            return iterations
        if not all(_is_constant(values[index]) for index in counters):
            return None
        for index, value in zip(counters, interpreter(update_counters, values), strict=True):
            values[index] = value
    return None


def _variables_behind_condition(cond: Function, body: Function) -> list[int]:
    """Returns the loop variables that the condition depends on, in this iteration or a later."""
    variables = cond.arguments_used()
    while True:
        sources = body.computing(body.results[index] for index in variables).arguments_used()
        if sources <= variables:
            return sorted(variables)
        variables |= sources


def _is_constant(value: Value) -> bool:
    return isinstance(value, Tensor) and value.is_constant


def _with_capacity(value: Value, iterations: int | None) -> Value:
    """A list without a capacity is about to be pushed on, once in each iteration."""
    if isinstance(value, TensorList) and value.capacity is None:
        return value._replace(capacity=iterations, size=Tensor(jnp.asarray(value.size.array)))
    return value


@operation("If", "StatelessIf")
def branch(
    condition: Tensor,
    *inputs: Value,
    then_branch: Function,
    else_branch: Function,
    interpreter: Interpreter,
) -> list[Value]:
    """Computes both branches, as lanes may disagree. A loop in the one not taken does not run."""
    if condition.is_constant:
        return interpreter(then_branch if condition.array else else_branch, inputs)
    is_true = condition.array.astype(bool).reshape(())
    then_results = interpreter.in_branch(is_true)(then_branch, inputs)
    else_results = interpreter.in_branch(~is_true)(else_branch, inputs)
    results = []
    for if_true, if_false in zip(then_results, else_results, strict=True):
        if if_true is None:  # An optional that only the other branch fills.
            results.append(if_false)
        elif if_false is None:
            results.append(if_true)
        else:
            results.append(_select(is_true, if_true, if_false))
    return results


def _select(is_true: Array, if_true: Value, if_false: Value) -> Value:
    template = widened(if_true, if_false)
    pairs = zip(flatten(if_true, template), flatten(if_false, template), strict=True)
    return unflatten([jnp.where(is_true, *pair) for pair in pairs], template)


@operation("OptionalFromValue", "OptionalGetValue")
def optional_value(value: Value) -> Value:
    """A branch keeps what its gradient needs in optionals, which the other branch leaves empty."""
    return value


@operation("OptionalNone")
def empty_optional() -> None:
    return None
