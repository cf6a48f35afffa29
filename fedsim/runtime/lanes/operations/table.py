"""The table of operations, by TensorFlow's names."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from fedsim.runtime.compiler.plan import CannotLowerError
from fedsim.runtime.lanes.padded import Array, Tensor

Implementation = TypeVar("Implementation", bound=Callable[..., Any])


class Operation:
    """A function of a node's inputs. Its keyword-only parameters name the attributes it needs."""

    def __init__(self, function: Callable[..., Any]):
        self._function = function
        parameters = inspect.signature(function).parameters.values()
        self._attributes = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]

    def apply(self, attributes: Mapping[str, Any], *inputs: Any) -> list[Any]:
        named = {name: attributes[name] for name in self._attributes if name in attributes}
        outputs = self._function(*inputs, **named)
        return outputs if isinstance(outputs, list) else [outputs]


OPERATIONS: dict[str, Operation] = {}


def operation(*names: str) -> Callable[[Implementation], Implementation]:
    def add(function: Implementation) -> Implementation:
        OPERATIONS.update(dict.fromkeys(names, Operation(function)))
        return function

    return add


def require(condition: object, what: str) -> None:
    if not condition:
        raise CannotLowerError(f"it has {what}")


def require_unpadded(tensor: Tensor, *axes: int) -> None:
    is_padded = any(axis % tensor.rank in tensor.lengths for axis in axes)
    require(not is_padded, "an operation along the examples that lanes cannot mask")


def gradient_of(
    linear: Callable[[Array], Array], shape: tuple[int, ...], by_output: Array
) -> Array:
    """Returns the gradient by the input, of this shape, of a linear function."""
    output, pull_back = jax.vjp(linear, jnp.zeros(shape, by_output.dtype))
    missing = [(0, max(0, a - b)) for a, b in zip(output.shape, by_output.shape, strict=True)]
    by_output = jnp.pad(by_output, missing) if missing else by_output
    return pull_back(by_output[tuple(map(slice, output.shape))])[0]
