"""Bounds on the numbers that a graph computes its shapes from.

A shape that depends on a client's data is known only when the program runs, but its padding must
be known when it is compiled. An operation that is monotonic in each operand takes its extremes at
the corners of its operands' bounds, so it is tried there with NumPy.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from fedsim.runtime.lanes.padded import Tensor, bounded, dtype_bounds

_ARITHMETIC = "Add AddV2 Sub Mul Neg Maximum Minimum Sum Max Min Sign Floor Prod FloorDiv SelectV2"
_LOGIC = "Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot"
_JOINING = "Pack ConcatV2 DynamicStitch"
_REARRANGING = "Reshape ExpandDims Squeeze StridedSlice Slice GatherV2 Unpack Transpose Cast"

_MONOTONIC_IN_EVERY_OPERAND = frozenset(f"{_ARITHMETIC} {_LOGIC} {_JOINING}".split())
_MONOTONIC_IN_FIRST_OPERAND = frozenset(_REARRANGING.split())
_MAX_ENTRIES = 32  # A larger tensor is data, not a shape.
_MAX_VARYING_OPERANDS = 5  # Each one doubles the number of corners.
_MAX_EXACT_INTEGER = 2**53  # Bounds are float64, which counts exactly up to here.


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
    if op != "Cast":
        corners = _outputs_at_corners(compute, inputs)
    elif outputs[0].dtype.kind == "i":
        corners = [[np.trunc(bound)] for bound in inputs[0].bounds]
    else:
        return outputs
    results = [
        _bounded_by(output, [corner[index] for corner in corners])
        for index, output in enumerate(outputs)
    ]
    if op == "AddV2":
        results[0].addends = (inputs[0], inputs[1])
    if op == "Pack" and results[0].rank == 1:
        results[0].stacked_from = inputs
    return results


def _outputs_at_corners(
    compute: Callable[..., list[Tensor]], inputs: list[Tensor]
) -> list[list[np.ndarray]]:
    """Computes the outputs for every choice of each input's lower or upper bound."""
    extremes = [[x] if x.is_constant else [Tensor(bound) for bound in x.bounds] for x in inputs]
    corners = itertools.product(*extremes)
    return [[output.constant() for output in compute(*corner)] for corner in corners]


def _is_monotonic(op: str, inputs: list[Tensor]) -> bool:
    if op not in _MONOTONIC_IN_EVERY_OPERAND and op not in _MONOTONIC_IN_FIRST_OPERAND:
        return False
    varying = [index for index, tensor in enumerate(inputs) if not tensor.is_constant]
    if op in _MONOTONIC_IN_FIRST_OPERAND:
        return varying == [0]
    if op == "FloorDiv" and _has_bounds(inputs[1]) and (inputs[1].bounds.lower <= 0).any():
        return False
    if op == "Prod" and _has_bounds(inputs[0]) and (inputs[0].bounds.lower < 0).any():
        return False
    return 0 < len(varying) <= _MAX_VARYING_OPERANDS


def _is_small(tensor: Tensor) -> bool:
    return math.prod(tensor.shape) <= _MAX_ENTRIES and not tensor.lengths


def _has_bounds(tensor: Tensor) -> bool:
    """A float has bounds only if it is constant or, like a random crop, comes of a uniform draw."""
    if not _is_small(tensor):
        return False
    if tensor.dtype.kind == "f":
        return bool(np.isfinite(tensor.bounds).all())
    return tensor.dtype.kind in "ib"


def _bounded_by(tensor: Tensor, corners: list[np.ndarray]) -> Tensor:
    """Returns the tensor, bounded by the extremes of its values at the corners."""
    if tensor.dtype.kind == "f":  # The bounds must be rounded as the tensor is.
        corners = [np.asarray(corner, tensor.dtype) for corner in corners]
    lower = np.min(corners, axis=0).astype(np.float64)
    upper = np.max(corners, axis=0).astype(np.float64)
    # An entry that may overflow may be anything.
    smallest, largest = dtype_bounds(tensor.dtype)
    may_underflow = lower < max(smallest, -_MAX_EXACT_INTEGER)
    may_overflow = upper > min(largest, _MAX_EXACT_INTEGER)
    is_unknown = may_underflow | may_overflow
    lower = np.where(is_unknown, smallest, lower)
    upper = np.where(is_unknown, largest, upper)
    return bounded(tensor.array, lower, upper)
