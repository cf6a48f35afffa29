"""TFF's sequence intrinsics and `federated_select`, as operations on datasets' handles."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.runtime import values

Tensors = Sequence[tf.Tensor]
Body = Callable[[Tensors], Tensors]


def mapped(handle: tf.Tensor, given: tff.Type, made: tff.Type, body: Body) -> Tensors:
    """`given` and `made` are the types of an element."""
    dataset = _flat(handle, given).map(lambda *element: _nested(body(element), made))
    return [tf.data.experimental.to_variant(dataset)]


def selected(keys: tf.Tensor, made: tff.Type, body: Body) -> Tensors:
    dataset = tf.data.Dataset.from_tensor_slices(keys).map(lambda key: _nested(body([key]), made))
    return [tf.data.experimental.to_variant(dataset)]


def reduced(handle: tf.Tensor, given: tff.Type, zero: Tensors, body: Body) -> Tensors:
    def step(total: Tensors, element: Tensors) -> Tensors:
        return tuple(body([*total, *element]))

    return _flat(handle, given).reduce(tuple(zero), step)


def summed(handle: tf.Tensor, given: tff.Type) -> Tensors:
    specs = [values.spec(kind) for kind in tff.structure.flatten(given)]
    zero = [tf.zeros([size or 0 for size in spec.shape], spec.dtype) for spec in specs]
    return reduced(handle, given, zero, lambda x: [*map(tf.add, x[: len(zero)], x[len(zero) :])])


def _flat(handle: tf.Tensor, element: tff.Type) -> tf.data.Dataset:
    """Elements as tuples in the type's order. A dataset holds a mapping in its keys' order."""
    dataset = tf.data.experimental.from_variant(handle, (values.element_spec(element),))
    return dataset.map(lambda nested: tuple(values.flatten(nested, element)))


def _nested(tensors: Tensors, element: tff.Type) -> Any:
    structure = values.rebuild(iter(tensors), element, as_numpy=False)
    return tff.types.type_to_py_container(structure, element)
