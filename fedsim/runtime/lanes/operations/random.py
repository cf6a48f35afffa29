"""TensorFlow's stateless draws, to the bit, so that lanes shuffle and drop out as streams do.

JAX's own generator would give each lane other bits than it gets alone. So Philox (Salmon et al.,
2011) is computed here with integer operations, and its bits become numbers as in TensorFlow.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.reshaping import reshape_padded
from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import Array, Bounds, Tensor, entries, layout, require

# TensorFlow's numbers for algorithms. Its own kernels take the automatic one to be Philox.
_PHILOX = 1
_AUTOMATIC = 3

_ROUNDS = 10
_MULTIPLIER_A = np.uint64(0xD2511F53)
_MULTIPLIER_C = np.uint64(0xCD9E8D57)
_KEY_LOW_STEP = np.uint32(0x9E3779B9)
_KEY_HIGH_STEP = np.uint32(0xBB67AE85)
_BYTES_PER_COUNTER = 16
_SEEDING_KEY = np.uint64(0x02461E293EC8F720)  # With it, TensorFlow scrambles a seed into a key.

# Random bits in the mantissa of 1.0 make a number from 1 to 2.
_FLOAT32_ONE = np.uint32(127 << 23)
_FLOAT32_MANTISSA = np.uint32(0x7FFFFF)
_FLOAT64_ONE = np.uint64(1023 << 52)
_FLOAT64_HIGH_MANTISSA = np.uint32(0xFFFFF)  # The 20 bits that lie in the high word.
_MIN_UNIFORM = 1e-7  # Keeps the logarithm in the Box-Muller transform finite.


def _split_words(number: Array) -> tuple[Array, Array]:
    """Returns the low and the high 32 bits of a 64-bit number."""
    return number.astype(np.uint32), (number >> np.uint64(32)).astype(np.uint32)


def _join_words(low: Array, high: Array) -> Array:
    return low.astype(np.uint64) | (high.astype(np.uint64) << np.uint64(32))


@jax.jit
def _philox(key: Array, counter_low: Array, counter_high: Array) -> jax.Array:
    """Returns four 32-bit words for each 128-bit counter, which is given as its two halves."""
    key_low, key_high = _split_words(key)
    a, b = _split_words(counter_low)
    c, d = _split_words(counter_high)
    for _ in range(_ROUNDS):
        a_low, a_high = _split_words(a.astype(np.uint64) * _MULTIPLIER_A)
        c_low, c_high = _split_words(c.astype(np.uint64) * _MULTIPLIER_C)
        a = c_high ^ b ^ key_low
        b = c_low
        c = a_high ^ d ^ key_high
        d = a_low
        key_low = key_low + _KEY_LOW_STEP
        key_high = key_high + _KEY_HIGH_STEP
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
    num_counters = math.ceil(count * dtype.itemsize / _BYTES_PER_COUNTER)
    first_low = counter.array[0]
    first_high = counter.array[1]
    low = first_low + jnp.arange(num_counters, dtype=np.uint64)
    high = first_high + (low < first_low)  # The low half carries into the high one.
    numbers = convert(_philox(key.array[0], low, high)).reshape(-1)[:count]
    return reshape_padded(Tensor(numbers), shape, lengths)


def _unit_float32(words: Array) -> Array:
    bits = (words & _FLOAT32_MANTISSA) | _FLOAT32_ONE
    return jax.lax.bitcast_convert_type(bits, np.float32) - 1


def _unit_float64(words: Array) -> Array:
    mantissa = _join_words(low=words[:, 1::2], high=words[:, ::2] & _FLOAT64_HIGH_MANTISSA)
    return jax.lax.bitcast_convert_type(mantissa | _FLOAT64_ONE, np.float64) - 1


def _unit_interval(words: Array, dtype: str) -> Array:
    """Returns floats from 0 up to 1."""
    return {"float32": _unit_float32, "float64": _unit_float64}[dtype](words)


@operation("StatelessRandomUniformV2")
def uniform(
    sizes: Tensor, key: Tensor, counter: Tensor, algorithm: Tensor, *, dtype: str
) -> Tensor:
    """The result has bounds, since a random crop computes its offsets from it."""

    def convert(words: Array) -> Array:
        return _unit_interval(words, dtype)

    drawn = _draw(convert, jnp.dtype(dtype), sizes, key, counter, algorithm)
    largest = 1 - float(np.finfo(dtype).eps)
    bounds = Bounds(np.broadcast_to(0.0, drawn.shape), np.broadcast_to(largest, drawn.shape))
    return Tensor(drawn.array, drawn.lengths, bounds)


@operation("StatelessRandomNormalV2")
def normal(sizes: Tensor, key: Tensor, counter: Tensor, algorithm: Tensor, *, dtype: str) -> Tensor:
    def box_muller(words: Array) -> Array:
        units = _unit_interval(words, dtype)
        radius = jnp.sqrt(-2 * jnp.log(jnp.maximum(units[:, ::2], _MIN_UNIFORM)))
        angle = (2 * math.pi * units[:, 1::2].astype(np.float64)).astype(dtype)
        return jnp.stack([radius * jnp.sin(angle), radius * jnp.cos(angle)], axis=-1)

    return _draw(box_muller, jnp.dtype(dtype), sizes, key, counter, algorithm)


@operation("StatelessRandomUniformIntV2")
def uniform_integers(
    sizes: Tensor,
    key: Tensor,
    counter: Tensor,
    algorithm: Tensor,
    start: Tensor,
    limit: Tensor,
    *,
    dtype: str,
) -> Tensor:
    def convert(words: Array) -> Array:
        bits = words if dtype == "int32" else _join_words(low=words[:, ::2], high=words[:, 1::2])
        span = (limit.array - start.array).astype(bits.dtype)
        return start.array + (bits % span).astype(dtype)

    return _draw(convert, jnp.dtype(dtype), sizes, key, counter, algorithm)


@operation("StatelessRandomGetKeyCounter")
def key_and_counter(seed: Tensor) -> list[Tensor]:
    """Scrambles a seed of two integers into Philox's key and first counter."""
    seed_low, seed_high = jnp.asarray(seed.array, np.int64).astype(np.uint64)
    words = _philox(_SEEDING_KEY, seed_low, seed_high)
    counter = jnp.stack([np.uint64(0), _join_words(words[2], words[3])])
    key = _join_words(words[0], words[1])[None]
    return [Tensor(key), Tensor(counter)]


@operation("StatelessRandomGetAlg")
def default_algorithm() -> Tensor:
    return Tensor(np.array(_PHILOX, np.int32))
