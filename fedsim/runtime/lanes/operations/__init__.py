"""TensorFlow's operations on padded tensors, in JAX.

Begin with `table.py`, which says how an operation is written. Each other file adds its operations
to that table when it is imported. In a gradient, `x` is the input of the forward operation, `y`
its output, and `dy` the gradient of the loss with respect to that output.
"""

from fedsim.runtime.lanes.operations import (  # noqa: F401
    batch_norm,
    control_flow,
    convolution,
    elementwise,
    images,
    indexing,
    lists,
    matmul,
    random,
    reductions,
    reshaping,
    shapes,
    slices,
)
from fedsim.runtime.lanes.operations.table import OPERATIONS

__all__ = ["OPERATIONS"]
