"""Matrix products, in the precision that the run asks for."""

import dataclasses
import functools
import string
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import Array, Tensor

_EXPONENT_BITS = 8
_MANTISSA_BITS = {"tf32": 10, "bfloat16": 7}


@dataclasses.dataclass(frozen=True)
class MatmulPrecision:
    """How exact the operands of a float32 product are. Its sums are always float32."""

    name: str = "float32"  # Or "tf32", or "bfloat16".
    on_gpu: bool = False

    def multiply(self, product: Callable[..., Array], a: Array, b: Array) -> Array:
        """Calls a product of JAX's, such as `einsum` with its equation, in this precision."""
        if self.name == "float32" or a.dtype != np.float32:
            return product(a, b, precision=jax.lax.Precision.HIGHEST)
        if not self.on_gpu:  # A CPU has no such products, so it rounds the operands as they do.
            a = jax.lax.reduce_precision(a, _EXPONENT_BITS, _MANTISSA_BITS[self.name])
            b = jax.lax.reduce_precision(b, _EXPONENT_BITS, _MANTISSA_BITS[self.name])
            return product(a, b, precision=jax.lax.Precision.HIGHEST)
        if self.name == "tf32":
            return product(a, b, precision=jax.lax.Precision.HIGH)
        a = jnp.asarray(a, jnp.bfloat16)
        b = jnp.asarray(b, jnp.bfloat16)
        return product(a, b, preferred_element_type=np.float32)


@operation("Einsum")
def einsum(*operands: Tensor, equation: str, precision: MatmulPrecision) -> Tensor:
    """Crops the operands to the same padding, and masks it along the axes that are summed."""
    inputs, output = _expand_ellipses(equation, [x.rank for x in operands])
    sizes: dict[str, int] = {}  # For each letter, the smallest size that is not broadcast.
    lengths: dict[str, Array] = {}
    for x, letters in zip(operands, inputs, strict=True):
        lengths |= {letters[axis]: length for axis, length in x.lengths.items()}
        for letter, size in zip(letters, x.shape, strict=True):
            if size != 1:
                sizes[letter] = min(size, sizes.get(letter, size))

    arrays = []
    for x, letters in zip(operands, inputs, strict=True):
        axes = zip(letters, x.shape, strict=True)
        shape = [1 if size == 1 else sizes[letter] for letter, size in axes]
        summed_axes = [axis for axis, letter in enumerate(letters) if letter not in output]
        arrays.append(x.cropped(shape).masked(summed_axes))

    product = functools.partial(jnp.einsum, f"{','.join(inputs)}->{output}")
    result = precision.multiply(product, *arrays) if len(arrays) == 2 else product(*arrays)
    result_lengths = {
        axis: lengths[letter] for axis, letter in enumerate(output) if letter in lengths
    }
    return Tensor(result, result_lengths)


def _expand_ellipses(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """Returns the letters of the inputs and of the output, with spare letters for each `...`."""
    left_side, output = equation.split("->")
    terms = left_side.split(",")
    ellipsis_ranks = [
        rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)
    ]
    spare_letters = "".join(letter for letter in string.ascii_letters if letter not in equation)
    batch = spare_letters[: max(ellipsis_ranks)]
    inputs = [
        term.replace("...", batch[len(batch) - rank :])
        for term, rank in zip(terms, ellipsis_ranks, strict=True)
    ]
    return inputs, output.replace("...", batch)


@operation("MatMul")
def matmul(
    a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool, precision: MatmulPrecision
) -> Tensor:
    left = "...ji" if transpose_a else "...ij"
    right = "...kj" if transpose_b else "...jk"
    return einsum(a, b, equation=f"{left},{right}->...ik", precision=precision)


@operation("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(
    a: Tensor, b: Tensor, *, adj_x: bool, adj_y: bool, precision: MatmulPrecision
) -> Tensor:
    return matmul(a, b, transpose_a=adj_x, transpose_b=adj_y, precision=precision)
