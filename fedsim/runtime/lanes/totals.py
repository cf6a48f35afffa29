"""The totals of a client pass, which stay on the device. Most are sums; some are lists of rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.table import require
from fedsim.runtime.lanes.padded import Tensor


class Rows(NamedTuple):
    """The first rows of an array. Their number stays on the device, so no shape depends on it."""

    array: jax.Array
    length: jax.Array


class RowOfEach(NamedTuple):
    """A row from each lane, of which only some count."""

    array: jax.Array
    counts: jax.Array  # bool


Value = jax.Array | Rows  # What a slot of a plan holds.
Part = jax.Array | RowOfEach  # What a block adds to a total.


def as_tensor(value: Value) -> Tensor:
    return Tensor(value.array, {0: value.length}) if isinstance(value, Rows) else Tensor(value)


def as_value(tensor: Tensor) -> Value:
    require(set(tensor.lengths) <= {0}, "a result whose width depends on the data")
    array = jnp.asarray(tensor.array)
    return Rows(array, jnp.asarray(tensor.lengths[0], np.int32)) if tensor.lengths else array


def of_lane(tensor: Tensor, is_joined: bool, is_active: jax.Array) -> Part:
    """Returns what one lane adds to a total. An idle lane adds nothing, whatever it computed."""
    if not is_joined:
        return jnp.where(is_active, tensor.array, jnp.zeros((), tensor.dtype))
    require(tensor.shape[0] == 1 and set(tensor.lengths) <= {0}, "a client that sends many rows")
    return RowOfEach(jnp.asarray(tensor.array)[0], is_active & (tensor.length(0) > 0))


def of_block(lanes: Part) -> Part:
    return lanes if isinstance(lanes, RowOfEach) else jnp.sum(lanes, axis=0, dtype=lanes.dtype)


def no_rows(row_shape: tuple[int, ...], dtype: np.dtype, room: int, device: Any) -> Rows:
    array = jnp.zeros((room, *row_shape), dtype, device=device)
    return Rows(array, jnp.zeros((), np.int32, device=device))


def added(totals: Sequence[Value], parts: Sequence[Part]) -> list[Value]:
    return [
        _appended(total, part) if isinstance(total, Rows) else total + jnp.asarray(part)
        for total, part in zip(totals, parts, strict=True)
    ]


def _appended(rows: Rows, part: Part) -> Rows:
    """It gathers, because a scatter that repeats to the bit is slow on a GPU."""
    assert isinstance(part, RowOfEach)
    counted_first = jnp.argsort(~part.counts, stable=True)
    place = jnp.arange(len(rows.array), dtype=np.int32) - rows.length
    new = part.array[counted_first[jnp.clip(place, 0, len(counted_first) - 1)]]
    is_old = (place < 0).reshape(-1, *[1] * (new.ndim - 1))
    count = rows.length + jnp.sum(part.counts, dtype=np.int32)
    return Rows(jnp.where(is_old, rows.array, new), count)
