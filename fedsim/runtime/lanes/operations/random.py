"""TensorFlow's stateless draws, to the bit, so that lanes shuffle and drop out as streams do.

JAX's own generator would give each lane other bits than it gets alone. So Philox (Salmon et al.,
2011) is computed here with integer operations, and its bits become numbers as in TensorFlow.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.shapes import rearranged
from fedsim.runtime.lanes.operations.table import operation, require
from fedsim.runtime.lanes.padded import Array, Tensor, entries, layout

_PHILOX = 1
_AUTOMATIC = 3  # Which TensorFlow's own kernels take to be Philox.
_ROUNDS = 10
_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)
_SEEDING_KEY = np.uint64(0x02461E293EC8F720)


def _halves(word: Array) -> tuple[Array, Array]:
    return word.astype(np.uint32), (word >> np.uint64(32)).astype(np.uint32)


def _whole(low: Array, high: Array) -> Array:
    return low.astype(np.uint64) | high.astype(np.uint64) << np.uint64(32)


@jax.jit
def _philox(key: Array, low: Array, high: Array) -> jax.Array:
    """Returns four 32-bit words for each 128-bit counter, which is given as its two halves."""
    keys = _halves(key)
    a, b, c, d = (*_halves(low), *_halves(high))
    for _ in range(_ROUNDS):
        a_low, a_high = _halves(a.astype(np.uint64) * _MULTIPLIERS[0])
        c_low, c_high = _halves(c.astype(np.uint64) * _MULTIPLIERS[1])
        a, b, c, d = c_high ^ b ^ keys[0], c_low, a_high ^ d ^ keys[1], a_low
        keys = keys[0] + _KEY_STEPS[0], keys[1] + _KEY_STEPS[1]
    return jnp.stack([a, b, c, d], axis=-1)


def _draw(
    convert: Callable[[Array], Array],
    dtype: np.dtype,
    sizes: Tensor,
    key: Tensor,
    counter: Tensor,
    algorithm: Tensor,
) -> Tensor:
    """`convert` turns each row of four words into as many numbers as those bytes hold."""
    require(algorithm.constant() in (_PHILOX, _AUTOMATIC), "random draws that are not Philox's")
    require(dtype.itemsize in (4, 8), f"random draws of type {dtype}")
    shape, lengths = layout(entries(sizes))
    count = math.prod(shape)
    low = counter.array[0] + jnp.arange(math.ceil(count * dtype.itemsize / 16), dtype=np.uint64)
    high = counter.array[1] + (low < counter.array[0])
    numbers = convert(_philox(key.array[0], low, high)).reshape(-1)[:count]
    return rearranged(Tensor(numbers), shape, lengths)


def _unit_floats(words: Array) -> Array:
    """The low 23 bits are the mantissa of a number from 1 to 2."""
    bits = words & np.uint32(0x7FFFFF) | np.uint32(127 << 23)
    return jax.lax.bitcast_convert_type(bits, np.float32) - 1


def _unit_doubles(words: Array) -> Array:
    bits = _whole(words[:, 1::2], words[:, ::2] & np.uint32(0xFFFFF)) | np.uint64(1023 << 52)
    return jax.lax.bitcast_convert_type(bits, np.float64) - 1


_UNIT = {"float32": _unit_floats, "float64": _unit_doubles}


@operation("StatelessRandomUniformV2")
def uniform(*inputs: Tensor, dtype: str) -> Tensor:
    drawn = _draw(lambda words: _UNIT[dtype](words), jnp.dtype(dtype), *inputs)
    largest = 1 - float(np.finfo(dtype).eps)
    bounds = np.broadcast_to(0.0, drawn.shape), np.broadcast_to(largest, drawn.shape)
    return Tensor(drawn.array, drawn.lengths, bounds)


@operation("StatelessRandomNormalV2")
def normal(*inputs: Tensor, dtype: str) -> Tensor:
    def box_muller(words: Array) -> Array:
        units = _UNIT[dtype](words)
        radius = jnp.sqrt(-2 * jnp.log(jnp.maximum(units[:, ::2], 1e-7)))
        angle = (2 * math.pi * units[:, 1::2].astype(np.float64)).astype(dtype)
        return jnp.stack([radius * jnp.sin(angle), radius * jnp.cos(angle)], axis=-1)

    return _draw(box_muller, jnp.dtype(dtype), *inputs)


@operation("StatelessRandomUniformIntV2")
def integers(*inputs: Tensor, dtype: str) -> Tensor:
    *source, least, limit = inputs

    def within(words: Array) -> Array:
        bits = words if dtype == "int32" else _whole(words[:, ::2], words[:, 1::2])
        return least.array + (bits % (limit.array - least.array).astype(bits.dtype)).astype(dtype)

    return _draw(within, jnp.dtype(dtype), *source)


@operation("StatelessRandomGetKeyCounter")
def key_and_counter(seed: Tensor) -> list[Tensor]:
    low, high = jnp.asarray(seed.array, np.int64).astype(np.uint64)
    words = _philox(_SEEDING_KEY, low, high)
    counter = jnp.stack([np.uint64(0), _whole(words[2], words[3])])
    return [Tensor(_whole(words[0], words[1])[None]), Tensor(counter)]


@operation("StatelessRandomGetAlg")
def default_algorithm() -> Tensor:
    return Tensor(np.array(_PHILOX, np.int32))
