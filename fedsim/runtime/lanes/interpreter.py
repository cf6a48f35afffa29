"""Traces a plan's function in JAX, for one client. `jax.vmap` then makes the lanes."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fedsim.runtime.compiler.plan import CannotLowerError, Function, Node
from fedsim.runtime.lanes import bounds
from fedsim.runtime.lanes.carrying import Value
from fedsim.runtime.lanes.operations import OPERATIONS
from fedsim.runtime.lanes.operations.products import Products
from fedsim.runtime.lanes.padded import Array


class Interpreter:
    def __init__(self, products: Products, is_taken: Array | bool = True):
        self._products = products
        self.is_taken = is_taken  # False in a branch whose results this lane will not use.

    def within(self, condition: Array) -> "Interpreter":
        return Interpreter(self._products, self.is_taken & condition)

    def __call__(self, function: Function, arguments: Sequence[Any]) -> list[Any]:
        """Takes and returns tensors, or lists of them."""
        values = dict(enumerate(arguments))
        with np.errstate(all="ignore"):
            for node in function.nodes:
                outputs = self._apply(node, [values[number] for number in node.inputs])
                values.update(zip(node.outputs, outputs, strict=True))
        return [values[number] for number in function.results]

    def _apply(self, node: Node, inputs: list[Any]) -> list[Value]:
        context = {"attributes": node.attributes, "run": self, "products": self._products}
        offered = node.attributes | context
        compute = functools.partial(OPERATIONS[node.op].apply, offered)
        try:
            return list(bounds.with_bounds(node.op, compute, inputs, compute(*inputs)))
        except (TypeError, ValueError, IndexError, NotImplementedError) as error:
            raise CannotLowerError(f"lanes do not cover its use of {node.op}") from error


def check_operations(function: Function) -> None:
    """Refuses a function with operations that lanes do not have, and names them all."""
    nodes = list(_all_nodes(function))
    if unknown := sorted({node.op for node in nodes} - set(OPERATIONS)):
        raise CannotLowerError(f"lanes do not have the operation {', '.join(unknown)}")
    for node in nodes:
        types = {value for value in node.attributes.values() if isinstance(value, str)}
        if refused := sorted(types & {"string", "resource", "complex64", "complex128"}):
            raise CannotLowerError(f"it uses {node.op} on values of type {refused[0]}")


def _all_nodes(function: Function) -> Iterator[Node]:
    for node in function.nodes:
        yield node
        for value in node.attributes.values():
            if isinstance(value, Function):
                yield from _all_nodes(value)
