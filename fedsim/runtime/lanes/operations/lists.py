"""Operations on TensorFlow's lists of tensors, which are kept as stacks of fixed size."""

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.loop_values import PaddedSpec, TensorList
from fedsim.runtime.lanes.operations.shapes import shape_of
from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import (
    Array,
    Tensor,
    entries,
    layout,
    require,
    require_unpadded,
    select_lengths,
)


def _int32(number: int) -> Tensor:
    return Tensor(np.array(number, np.int32))


@operation("TensorListReserve")
def reserve(item_sizes: Tensor, count: Tensor) -> TensorList:
    """Returns a list of `count` items that are yet to be written."""
    return TensorList(capacity=int(count.constant()), size=count)


@operation("EmptyTensorList")
def empty_list(item_sizes: Tensor, max_items: Tensor) -> TensorList:
    has_limit = max_items.is_constant and max_items.array >= 0
    return TensorList(capacity=int(max_items.array) if has_limit else None, size=_int32(0))


@operation("TensorListFromTensor")
def list_from_rows(x: Tensor, item_sizes: Tensor) -> TensorList:
    require_unpadded(x, 0)
    count = x.shape[0]
    lengths = select_lengths(x.lengths, range(1, x.rank))
    spec = PaddedSpec(x.shape[1:], x.dtype, tuple(sorted(lengths)))
    length_stacks = (jnp.full(count, lengths[axis], np.int32) for axis in spec.padded_axes)
    return TensorList(count, _int32(count), spec, (jnp.asarray(x.array), *length_stacks))


@operation("TensorListLength")
def list_length(items: TensorList) -> Tensor:
    return items.size


@operation("TensorListElementShape")
def item_shape(items: TensorList, *, shape_type: str) -> Tensor:
    """Returns the shape of the first item, or TensorFlow's -1 for a shape that is unknown."""
    if items.item_spec is None:
        return Tensor(np.array(-1, shape_type))
    return shape_of(_read(items, np.zeros((), np.int32)), out_type=shape_type)


@operation("TensorListSetItem")
def set_item(
    items: TensorList, index: Tensor, item: Tensor, *, resize_if_index_out_of_bounds: bool = False
) -> TensorList:
    require(not resize_if_index_out_of_bounds, "a list that grows")
    return _write(items, index.array, item, with_bounds=False)


@operation("TensorListGetItem")
def get_item(items: TensorList, index: Tensor, item_sizes: Tensor, *, element_dtype: str) -> Tensor:
    return _read(_with_item_sizes(items, item_sizes, element_dtype), index.array)


@operation("TensorListPushBack")
def push(items: TensorList, item: Tensor) -> TensorList:
    """A loop pushes what its gradient needs, shapes included, so their bounds are kept."""
    pushed = _write(items, items.size.array, item, with_bounds=True)
    return pushed._replace(size=Tensor(items.size.array + 1))


@operation("TensorListPopBack")
def pop(items: TensorList, item_sizes: Tensor) -> list[TensorList | Tensor]:
    """Returns the list without its last item, and that item."""
    size = Tensor(items.size.array - 1)
    return [items._replace(size=size), _read(items, size.array)]


@operation("TensorListStack")
def stack_items(items: TensorList, item_sizes: Tensor, *, element_dtype: str) -> Tensor:
    items = _with_item_sizes(items, item_sizes, element_dtype)
    spec = _written_spec(items)
    array, *length_stacks = items.stacks
    lengths = {
        axis + 1: jnp.max(by_item)
        for axis, by_item in zip(spec.padded_axes, length_stacks, strict=True)
    }
    if items.size.is_constant:
        return Tensor(array[: int(items.size.array)], lengths)
    return Tensor(array, {0: items.size.array, **lengths})


def add_lists(a: TensorList, b: TensorList) -> TensorList:
    """Adds two lists item by item. One that was never written counts as zeros."""
    if b.item_spec is None:
        return a
    if a.item_spec is None:
        return b
    spec = a.item_spec.union(b.item_spec)
    a = a.widened_for(spec)
    a_items, *a_lengths = a.stacks
    b_items, *b_lengths = b.widened_for(spec).stacks
    return a._replace(stacks=(a_items + b_items, *map(jnp.maximum, a_lengths, b_lengths)))


def _written_spec(items: TensorList) -> PaddedSpec:
    require(items.item_spec is not None, "a list that is read before it is written")
    assert items.item_spec is not None
    return items.item_spec


def _write(items: TensorList, index: Array, item: Tensor, with_bounds: bool) -> TensorList:
    require(isinstance(item, Tensor), "the gradient of a loop within a loop")
    items = items.widened_for(PaddedSpec.of(item, with_bounds))
    arrays = _written_spec(items).flatten(item)
    stacks = tuple(
        jax.lax.dynamic_update_index_in_dim(stack, array, index, 0)
        for stack, array in zip(items.stacks, arrays, strict=True)
    )
    return items._replace(stacks=stacks)


def _read(items: TensorList, index: Array) -> Tensor:
    spec = _written_spec(items)
    return spec.unflatten([Tensor(stack).take(index, 0) for stack in items.stacks])


def _with_item_sizes(items: TensorList, sizes: Tensor, dtype: str) -> TensorList:
    """An item that was never written is zeros, of the shape that its reader expects."""
    is_known = sizes.rank == 1 and not (sizes.bounds.lower < 0).any()
    if not is_known:
        return items
    shape, lengths = layout(entries(sizes))
    items = items.widened_for(PaddedSpec(shape, jnp.dtype(dtype), tuple(sorted(lengths))))
    length_stacks = [
        jnp.full(items.capacity, lengths.get(axis, shape[axis]), np.int32)
        for axis in _written_spec(items).padded_axes
    ]
    return items._replace(stacks=(items.stacks[0], *length_stacks))
