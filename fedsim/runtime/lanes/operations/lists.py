"""Operations on TensorFlow's lists of tensors, which are kept as stacks of fixed size."""

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.carrying import Form, TensorList
from fedsim.runtime.lanes.operations.shapes import shape_of
from fedsim.runtime.lanes.operations.table import operation, require, require_unpadded
from fedsim.runtime.lanes.padded import Array, Tensor, entries, layout, moved


def _number(count: int) -> Tensor:
    return Tensor(np.array(count, np.int32))


@operation("TensorListReserve")
def reserve(_: Tensor, count: Tensor) -> TensorList:
    return TensorList(int(count.constant()), count)


@operation("EmptyTensorList")
def empty(_: Tensor, most: Tensor) -> TensorList:
    is_known = most.is_constant and most.array >= 0
    return TensorList(int(most.array) if is_known else None, _number(0))


@operation("TensorListFromTensor")
def from_rows(x: Tensor, _: Tensor) -> TensorList:
    require_unpadded(x, 0)
    count = x.shape[0]
    lengths = moved(x.lengths, range(1, x.rank))
    form = Form(x.shape[1:], x.dtype, tuple(sorted(lengths)))
    for_each_item = (jnp.full(count, lengths[axis], np.int32) for axis in form.padded)
    return TensorList(count, _number(count), form, (jnp.asarray(x.array), *for_each_item))


@operation("TensorListLength")
def length(items: TensorList) -> Tensor:
    return items.size


@operation("TensorListElementShape")
def item_shape(items: TensorList, *, shape_type: str) -> Tensor:
    if items.form is None:
        return Tensor(np.array(-1, shape_type))
    return shape_of(_read(items, np.zeros((), np.int32)), out_type=shape_type)


def _write(items: TensorList, index: Array, item: Tensor, with_bounds: bool) -> TensorList:
    require(isinstance(item, Tensor), "the gradient of a loop within a loop")
    items = items.holding(Form.of(item, with_bounds))
    assert items.form
    pairs = zip(items.stacks, items.form.arrays(item), strict=True)
    stacks = (jax.lax.dynamic_update_index_in_dim(stack, part, index, 0) for stack, part in pairs)
    return items._replace(stacks=tuple(stacks))


def _read(items: TensorList, index: Array) -> Tensor:
    require(items.form, "a list that is read before it is written")
    assert items.form
    return items.form.tensor([Tensor(stack).take(index, 0) for stack in items.stacks])


def _expecting(items: TensorList, sizes: Tensor, dtype: str) -> TensorList:
    """An item that was never written is zeros, of the shape that its reader expects."""
    if sizes.rank != 1 or (sizes.bounds[0] < 0).any():
        return items
    shape, lengths = layout(entries(sizes))
    items = items.holding(Form(shape, jnp.dtype(dtype), tuple(sorted(lengths))))
    assert items.form
    real = (jnp.full(items.capacity, lengths.get(a, shape[a]), np.int32) for a in items.form.padded)
    return items._replace(stacks=(items.stacks[0], *real))


@operation("TensorListSetItem")
def set_item(
    items: TensorList, index: Tensor, item: Tensor, *, resize_if_index_out_of_bounds: bool = False
) -> TensorList:
    require(not resize_if_index_out_of_bounds, "a list that grows")
    return _write(items, index.array, item, with_bounds=False)


@operation("TensorListGetItem")
def get_item(items: TensorList, index: Tensor, sizes: Tensor, *, element_dtype: str) -> Tensor:
    return _read(_expecting(items, sizes, element_dtype), index.array)


@operation("TensorListPushBack")
def push(items: TensorList, item: Tensor) -> TensorList:
    """A loop pushes what its gradient needs, shapes included, so their bounds are kept."""
    pushed = _write(items, items.size.array, item, with_bounds=True)
    return pushed._replace(size=Tensor(items.size.array + 1))


@operation("TensorListPopBack")
def pop(items: TensorList, _: Tensor) -> list[TensorList | Tensor]:
    count = Tensor(items.size.array - 1)
    return [items._replace(size=count), _read(items, count.array)]


@operation("TensorListStack")
def stack(items: TensorList, sizes: Tensor, *, element_dtype: str) -> Tensor:
    items = _expecting(items, sizes, element_dtype)
    require(items.form, "a list that is read before it is written")
    assert items.form
    real = zip(items.form.padded, items.stacks[1:], strict=True)
    lengths = {axis + 1: jnp.max(of_items) for axis, of_items in real}
    if items.size.is_constant:
        return Tensor(items.stacks[0][: int(items.size.array)], lengths)
    return Tensor(items.stacks[0], {0: items.size.array, **lengths})


def added(a: TensorList, b: TensorList) -> TensorList:
    if a.form is None or b.form is None:
        return a if b.form is None else b
    form = a.form.widened(b.form)
    a, b = a.holding(form), b.holding(form)
    lengths = map(jnp.maximum, a.stacks[1:], b.stacks[1:])
    return a._replace(stacks=(a.stacks[0] + b.stacks[0], *lengths))
