"""The totals of a client pass, which stay on the device. Most are sums; some are lists of rows."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.padded import Array, Tensor, require


class Rows(NamedTuple):
    """The first rows of an array. Their number stays on the device, so no shape depends on it."""

    array: jax.Array
    length: jax.Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    def to_numpy(self) -> np.ndarray:
        """Fetches the rows from the device, without the unused ones."""
        return np.asarray(self.array)[: int(self.length)]


class LaneRows(NamedTuple):
    """A row from each lane, of which only some belong in the total."""

    array: jax.Array
    is_sent: Array  # False for an idle lane, or a client that sends no row.


class ManyRows(NamedTuple):
    """Any number of rows from each lane, such as a model's outputs. They are joined on the host."""

    array: jax.Array
    lengths: Array  # 0 for an idle lane.

    def to_numpy(self) -> np.ndarray:
        """Fetches a block's rows from the device, lane after lane, without the padding."""
        array, lengths = jax.device_get(self)
        return array[np.arange(array.shape[1]) < lengths[:, None]]


Value = jax.Array | Rows  # What a slot of a plan holds.
Part = jax.Array | LaneRows | ManyRows  # What a block adds to a total.


def as_tensor(value: Value) -> Tensor:
    """Returns a value as the interpreter takes it."""
    if isinstance(value, Rows):
        return Tensor(value.array, {0: value.length})
    return Tensor(value)


def as_value(tensor: Tensor) -> Value:
    """Undoes `as_tensor`."""
    require(set(tensor.lengths) <= {0}, "a result whose width depends on the data")
    array = jnp.asarray(tensor.array)
    if tensor.lengths:
        return Rows(array, jnp.asarray(tensor.lengths[0], np.int32))
    return array


def part_of_lane(tensor: Tensor, is_joined: bool, is_active: Array) -> Part:
    """Returns what one lane adds to a total. An idle lane adds nothing, whatever it computed."""
    if not is_joined:
        return jnp.where(is_active, tensor.array, jnp.zeros((), tensor.dtype))
    require(set(tensor.lengths) <= {0}, "a client that sends rows of no fixed width")
    if tensor.shape[0] != 1:
        return ManyRows(jnp.asarray(tensor.array), jnp.where(is_active, tensor.length(0), 0))
    row = jnp.asarray(tensor.array)[0]
    return LaneRows(row, is_sent=is_active & (tensor.length(0) > 0))


def part_of_block(by_lane: Part) -> Part:
    """Sums the lanes' parts of a total. Rows stay as they are, to be appended to it."""
    if isinstance(by_lane, LaneRows | ManyRows):
        return by_lane
    return jnp.sum(by_lane, axis=0, dtype=by_lane.dtype)


def empty_rows(
    row_shape: tuple[int, ...], dtype: np.dtype, capacity: int, device: jax.Device
) -> Rows:
    """Returns a list without rows, to which `capacity` rows can be appended."""
    array = jnp.zeros((capacity, *row_shape), dtype, device=device)
    return Rows(array, jnp.zeros((), np.int32, device=device))


def add_parts(totals: Sequence[Value], parts: Sequence[Part | None]) -> list[Value]:
    """Returns the totals with a block's parts added or appended. None leaves one as it is."""
    new_totals: list[Value] = []
    for total, part in zip(totals, parts, strict=True):
        if part is None:
            new_totals.append(total)
        elif isinstance(total, Rows):
            assert isinstance(part, LaneRows)
            new_totals.append(_append(total, part))
        else:
            new_totals.append(total + jnp.asarray(part))
    return new_totals


def _append(rows: Rows, part: LaneRows) -> Rows:
    """Appends by gathering, because a scatter that repeats to the bit is slow on a GPU."""
    senders_first = jnp.argsort(~part.is_sent, stable=True)
    index_among_new = jnp.arange(len(rows.array), dtype=np.int32) - rows.length
    source_lanes = senders_first[jnp.clip(index_among_new, 0, len(senders_first) - 1)]
    new_rows = part.array[source_lanes]
    is_old = (index_among_new < 0).reshape(-1, *[1] * (new_rows.ndim - 1))
    length = rows.length + jnp.sum(part.is_sent, dtype=np.int32)
    return Rows(jnp.where(is_old, rows.array, new_rows), length)
