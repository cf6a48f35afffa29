"""The table of operations, by TensorFlow's names.

An operation is a function under `@operation("ItsName")`. It takes a node's inputs by position, and
returns one output or a list of them. Its keyword-only parameters name the node's attributes that it
needs. It may also ask for `attributes` (all of them), `interpreter` and `precision`.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from fedsim.runtime.lanes.loop_values import Value
from fedsim.runtime.lanes.padded import Array

Implementation = TypeVar("Implementation", bound=Callable[..., object])


class Operation:
    """An entry of the table: a function, and the keywords that it asks for."""

    def __init__(self, function: Callable[..., object]):
        self._function = function
        parameters = inspect.signature(function).parameters.values()
        self._keywords = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]

    def apply(self, offered: Mapping[str, object], *inputs: Value) -> list[Any]:
        """Returns the node's outputs. The function gets the `offered` keywords that it names."""
        keywords = {name: offered[name] for name in self._keywords if name in offered}
        outputs = self._function(*inputs, **keywords)
        return outputs if isinstance(outputs, list) else [outputs]


OPERATIONS: dict[str, Operation] = {}


def operation(*names: str) -> Callable[[Implementation], Implementation]:
    """Returns a decorator that adds a function to the table under these names."""

    def register(function: Implementation) -> Implementation:
        OPERATIONS.update(dict.fromkeys(names, Operation(function)))
        return function

    return register


def linear_gradient(linear: Callable[[Array], Array], x_shape: tuple[int, ...], dy: Array) -> Array:
    """Returns the gradient by a linear function's input, so that none need be written out.

    `dy` may have more or less padding than the function's output.
    """
    y, pull_back = jax.vjp(linear, jnp.zeros(x_shape, dy.dtype))
    if dy.ndim or y.ndim:
        missing = [max(0, needed - size) for needed, size in zip(y.shape, dy.shape, strict=True)]
        dy = jnp.pad(dy, [(0, count) for count in missing])
    [dx] = pull_back(dy[tuple(map(slice, y.shape))])
    return dx
