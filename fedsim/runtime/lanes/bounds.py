"""Bounds on the numbers that a graph computes its shapes from.

A shape that depends on a client's data is known only when the program runs, but its padding must
be known when it is compiled. An operation that is monotonic in each operand takes its extremes at
the corners of its operands' bounds, so it is tried there with NumPy.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from fedsim.runtime.lanes.padded import Tensor, bounded, limits

_ARITHMETIC = "Add AddV2 Sub Mul Neg Maximum Minimum Sum Max Min Sign Floor Prod FloorDiv SelectV2"
_LOGIC = "Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot"
_MOVING_ANY = "Pack ConcatV2 DynamicStitch"
_MOVING_FIRST = "Reshape ExpandDims Squeeze StridedSlice Slice GatherV2 Unpack Transpose Cast"

_IN_ANY_OPERAND = frozenset(f"{_ARITHMETIC} {_LOGIC} {_MOVING_ANY}".split())
_IN_FIRST_OPERAND = frozenset(_MOVING_FIRST.split())
_MOST_ENTRIES = 32
_MOST_VARYING = 5


def with_bounds(
    op: str,
    compute: Callable[..., list[Tensor]],
    inputs: list[Tensor],
    outputs: list[Tensor],
) -> list[Tensor]:
    """Returns the `outputs` that `compute` made of `inputs`, with their bounds if they have any."""
    if not _is_monotonic(op, inputs) or not all(map(_has_bounds, inputs)):
        return outputs
    if not all(map(_is_small, outputs)):
        return outputs
    if op == "Cast":
        if outputs[0].dtype.kind != "i":
            return outputs
        corners = [[np.trunc(bound)] for bound in inputs[0].bounds]
    else:
        choices = [[t] if t.is_constant else map(Tensor, t.bounds) for t in inputs]
        corners = [
            [t.constant() for t in compute(*corner)] for corner in itertools.product(*choices)
        ]
    results = [_within(t, [corner[i] for corner in corners]) for i, t in enumerate(outputs)]
    if op == "AddV2":
        results[0].terms = inputs[0], inputs[1]
    if op == "Pack" and results[0].rank == 1:
        results[0].scalars = inputs
    return results


def _is_monotonic(op: str, inputs: list[Tensor]) -> bool:
    if op not in _IN_ANY_OPERAND and op not in _IN_FIRST_OPERAND:
        return False
    varying = [place for place, tensor in enumerate(inputs) if not tensor.is_constant]
    if op in _IN_FIRST_OPERAND:
        return varying == [0]
    if op == "FloorDiv" and _has_bounds(inputs[1]) and (inputs[1].bounds[0] <= 0).any():
        return False
    if op == "Prod" and _has_bounds(inputs[0]) and (inputs[0].bounds[0] < 0).any():
        return False
    return 0 < len(varying) <= _MOST_VARYING


def _is_small(tensor: Tensor) -> bool:
    return math.prod(tensor.shape) <= _MOST_ENTRIES and not tensor.lengths


def _has_bounds(tensor: Tensor) -> bool:
    """Of floats, only constants and what comes from a uniform draw have them, as a crop does."""
    if not _is_small(tensor):
        return False
    if tensor.dtype.kind == "f":
        return bool(np.isfinite(tensor.bounds).all())
    return tensor.dtype.kind in "ib"


def _within(tensor: Tensor, corners: list[np.ndarray]) -> Tensor:
    if tensor.dtype.kind == "f":
        corners = [np.asarray(corner, tensor.dtype) for corner in corners]  # Rounded as it is.
    least = np.min(corners, axis=0).astype(np.float64)
    most = np.max(corners, axis=0).astype(np.float64)
    smallest, largest = limits(tensor.dtype)
    # An entry that may overflow may be anything. Past 2^53, float64 no longer counts exactly.
    unknown = (least < max(smallest, -(2**53))) | (most > min(largest, 2**53))
    least = np.where(unknown, smallest, least)
    most = np.where(unknown, largest, most)
    return bounded(tensor.array, least, most)
