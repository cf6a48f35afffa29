"""Matrix products, in the precision that the run asks for."""

import dataclasses
import string
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import Array, Tensor


@dataclasses.dataclass(frozen=True)
class Products:
    """Only the operands of a float32 product lose precision. Its sums are always float32."""

    precision: str = "float32"  # Or "tf32", or "bfloat16".
    on_gpu: bool = False

    def __call__(self, multiply: Callable[..., Array], a: Array, b: Array) -> Array:
        """`multiply` is a product of JAX's, such as `einsum` with its equation."""
        options: dict[str, Any] = {"precision": jax.lax.Precision.HIGHEST}
        if self.precision == "float32" or a.dtype != np.float32:
            return multiply(a, b, **options)
        if not self.on_gpu:  # A CPU has no such products, so it rounds the operands as they do.
            bits = {"tf32": 10, "bfloat16": 7}[self.precision]
            return multiply(*(jax.lax.reduce_precision(x, 8, bits) for x in (a, b)), **options)
        if self.precision == "tf32":
            return multiply(a, b, precision=jax.lax.Precision.HIGH)
        a, b = (jnp.asarray(x, jnp.bfloat16) for x in (a, b))
        return multiply(a, b, preferred_element_type=np.float32)


@operation("Einsum")
def einsum(*operands: Tensor, equation: str, products: Products) -> Tensor:
    inputs, output = _spelled_out(equation, [x.rank for x in operands])
    sizes: dict[str, int] = {}
    lengths: dict[str, Array] = {}
    for x, letters in zip(operands, inputs, strict=True):
        lengths |= {letters[axis]: length for axis, length in x.lengths.items()}
        for letter, size in zip(letters, x.shape, strict=True):
            if size != 1:
                sizes[letter] = min(size, sizes.get(letter, size))
    arrays = []
    for x, letters in zip(operands, inputs, strict=True):
        x = x.cropped([n if n == 1 else sizes[c] for c, n in zip(letters, x.shape, strict=True)])
        arrays.append(x.masked(axis for axis, c in enumerate(letters) if c not in output))

    def multiply(*arrays: Array, **options: Any) -> Array:
        return jnp.einsum(f"{','.join(inputs)}->{output}", *arrays, **options)

    result = products(multiply, *arrays) if len(arrays) == 2 else multiply(*arrays)
    return Tensor(result, {axis: lengths[c] for axis, c in enumerate(output) if c in lengths})


def _spelled_out(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """Returns the letters of the inputs and of the output, with spare ones for any dots."""
    left, output = equation.split("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    counts = [
        rank - len(p.replace("...", "")) for p, rank in zip(left.split(","), ranks, strict=True)
    ]
    batch = spare[: max(counts)]
    parts = zip(left.split(","), counts, strict=True)
    inputs = [part.replace("...", batch[len(batch) - count :]) for part, count in parts]
    return inputs, output.replace("...", batch)


@operation("MatMul")
def matmul(
    a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool, products: Products
) -> Tensor:
    left = "...ji" if transpose_a else "...ij"
    right = "...kj" if transpose_b else "...jk"
    return einsum(a, b, equation=f"{left},{right}->...ik", products=products)


@operation("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(a: Tensor, b: Tensor, *, adj_x: bool, adj_y: bool, products: Products) -> Tensor:
    return matmul(a, b, transpose_a=adj_x, transpose_b=adj_y, products=products)
