"""Traces a plan's function in JAX, for one client. `jax.vmap` then makes the lanes."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fedsim.runtime.compiler.plan import CannotLowerError, Function, Node
from fedsim.runtime.lanes import bounds
from fedsim.runtime.lanes.loop_values import Value
from fedsim.runtime.lanes.operations import OPERATIONS
from fedsim.runtime.lanes.operations.matmul import MatmulPrecision
from fedsim.runtime.lanes.padded import Array

_UNSUPPORTED_TYPES = {"string", "resource", "complex64", "complex128"}


class Interpreter:
    """Applies a function's operations one by one, to padded tensors that JAX is tracing."""

    def __init__(self, precision: MatmulPrecision, is_taken: Array | bool = True):
        self._precision = precision
        self.is_taken = is_taken  # False in a branch whose results this lane will not use.

    def in_branch(self, condition: Array) -> "Interpreter":
        """Returns the interpreter for a branch that a lane takes if the condition holds."""
        return Interpreter(self._precision, self.is_taken & condition)

    def __call__(self, function: Function, arguments: Sequence[Value]) -> list[Any]:
        """Returns the results: each a `Tensor`, a `TensorList`, or None for an empty optional."""
        values = dict(enumerate(arguments))
        with np.errstate(all="ignore"):
            for node in function.nodes:
                outputs = self._apply(node, [values[number] for number in node.inputs])
                values.update(zip(node.outputs, outputs, strict=True))
        return [values[number] for number in function.results]

    def _apply(self, node: Node, inputs: list[Any]) -> Sequence[Value]:
        keywords = {
            **node.attributes,
            "attributes": node.attributes,
            "interpreter": self,
            "precision": self._precision,
        }
        compute = functools.partial(OPERATIONS[node.op].apply, keywords)
        try:
            return bounds.with_bounds(node.op, compute, inputs, outputs=compute(*inputs))
        except (TypeError, ValueError, IndexError, NotImplementedError) as error:
            raise CannotLowerError(f"lanes do not cover its use of {node.op}") from error


def check_operations(function: Function) -> None:
    """Refuses a function with operations that lanes do not have, and names them all."""
    nodes = list(_all_nodes(function))
    if unknown := sorted({node.op for node in nodes} - set(OPERATIONS)):
        raise CannotLowerError(f"lanes do not have the operation {', '.join(unknown)}")
    for node in nodes:
        types = {value for value in node.attributes.values() if isinstance(value, str)}
        if unsupported := sorted(types & _UNSUPPORTED_TYPES):
            raise CannotLowerError(f"it uses {node.op} on values of type {unsupported[0]}")


def _all_nodes(function: Function) -> Iterator[Node]:
    """Yields the function's nodes, and those within its loops and branches."""
    for node in function.nodes:
        yield node
        for value in node.attributes.values():
            if isinstance(value, Function):
                yield from _all_nodes(value)
