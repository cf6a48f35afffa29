"""TensorFlow's operations on padded tensors, in JAX. Each file adds its own to the table."""

from fedsim.runtime.lanes.operations import (  # noqa: F401
    batch_norm,
    control,
    convolution,
    elementwise,
    images,
    indexing,
    lists,
    products,
    random,
    reductions,
    shapes,
    slices,
)
from fedsim.runtime.lanes.operations.table import OPERATIONS

__all__ = ["OPERATIONS"]
