"""Loops and branches.

Under `jax.vmap` a loop goes on until its last lane is done, and leaves the finished lanes as they
are. So clients take different numbers of steps with no mask of fedsim's own.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import jax

from fedsim.runtime.compiler.plan import CannotLowerError, Function
from fedsim.runtime.lanes.carrying import TensorList, Value, as_arrays, from_arrays, widened
from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import Array, Tensor

Carry = list[list[Array]]

_LONGEST_COUNTED_LOOP = 4096
_MOST_WIDENINGS = 4


class Run(Protocol):
    """The interpreter."""

    is_taken: Array | bool

    def __call__(self, function: Function, arguments: Sequence[Any]) -> list[Any]: ...

    def within(self, condition: Array) -> "Run": ...


class _Widen(Exception):
    """A turn of a loop gave values of another form than it was given, such as padded ones."""


@operation("While", "StatelessWhile")
def loop(*start: Value, cond: Function, body: Function, run: Run) -> list[Value]:
    turns = _count_turns(list(start), cond, body, run)
    if turns == 0:
        return list(start)
    values = [_with_room(value, turns) for value in start]
    for _ in range(_MOST_WIDENINGS):
        try:
            return _Loop(values, cond, body, run).traced(turns)
        except _Widen as change:
            values = [widened(a, b) for a, b in zip(values, change.args[0], strict=True)]
    raise CannotLowerError("it has a tensor that grows within a loop")


class _Loop:
    """What the body passes on unchanged stays out of the carry, and so keeps its bounds."""

    def __init__(self, start: list[Value], cond: Function, body: Function, run: Run):
        self._start, self._cond, self._body, self._run = start, cond, body, run
        self._changing = [place for place, result in enumerate(body.results) if result != place]

    def traced(self, turns: int | None) -> list[Value]:
        carry = self._carry(self._start)
        if turns is None:
            return self._values(jax.lax.while_loop(self._goes_on, self._turn, carry))
        return self._values(jax.lax.fori_loop(0, turns, lambda _, now: self._turn(now), carry))

    def _goes_on(self, carry: Carry) -> Array:
        [goes_on] = self._run(self._cond, self._values(carry))
        return goes_on.array.reshape(()) & self._run.is_taken

    def _turn(self, carry: Carry) -> Carry:
        given = self._values(carry)
        results = self._run(self._body, given)
        if any(
            widened(given[place], results[place]) is not given[place] for place in self._changing
        ):
            raise _Widen(results)
        return self._carry(results)

    def _carry(self, values: list[Value]) -> Carry:
        return [as_arrays(values[place], self._start[place]) for place in self._changing]

    def _values(self, carry: Carry) -> list[Value]:
        values = list(self._start)
        for place, arrays in zip(self._changing, carry, strict=True):
            values[place] = from_arrays(arrays, self._start[place])
        return values


def _count_turns(values: list[Value], cond: Function, body: Function, run: Run) -> int | None:
    """Returns the number of turns, if the data cannot change it. The counters run in NumPy."""
    counters = cond.arguments_used()
    while more := body.computing(body.results[i] for i in counters).arguments_used() - counters:
        counters |= more
    places = sorted(counters)
    count = body.computing(body.results[place] for place in places)
    for turns in range(_LONGEST_COUNTED_LOOP):
        [goes_on] = run(cond, values)
        if goes_on.is_constant and not goes_on.array:
            return turns
        if not all(getattr(values[place], "is_constant", False) for place in places):
            return None
        for place, value in zip(places, run(count, values), strict=True):
            values[place] = value
    return None


def _with_room(value: Value, turns: int | None) -> Value:
    """A list without a capacity is about to be pushed on, once in each turn."""
    if isinstance(value, TensorList) and value.capacity is None:
        return value._replace(capacity=turns, size=Tensor(jax.numpy.asarray(value.size.array)))
    return value


@operation("If", "StatelessIf")
def branch(
    condition: Tensor, *given: Value, then_branch: Function, else_branch: Function, run: Run
) -> list[Value]:
    """Both branches are computed, as lanes may disagree. Loops in the other one take no turn."""
    if condition.is_constant:
        return run(then_branch if condition.array else else_branch, given)
    is_true = condition.array.astype(bool).reshape(())
    results = []
    if_true = run.within(is_true)(then_branch, given)
    if_false = run.within(~is_true)(else_branch, given)
    for a, b in zip(if_true, if_false, strict=True):
        if a is None or b is None:
            results.append(b if a is None else a)
            continue
        like = widened(a, b)
        pairs = zip(as_arrays(a, like), as_arrays(b, like), strict=True)
        results.append(from_arrays([jax.numpy.where(is_true, *pair) for pair in pairs], like))
    return results


@operation("OptionalFromValue", "OptionalGetValue")
def present(value: Value) -> Value:
    """A branch keeps what its gradient needs in optionals, which the other branch leaves empty."""
    return value


@operation("OptionalNone")
def absent() -> None:
    return None
