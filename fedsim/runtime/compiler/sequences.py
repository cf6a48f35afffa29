"""TFF's sequence intrinsics and `federated_select`, as operations on datasets' handles.

Each `body` takes and returns an element's tensors as a flat list.
"""

from collections.abc import Sequence

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.runtime import values
from fedsim.runtime.compiler.dataflow import TensorFunction


def mapped(
    handle: tf.Tensor, element_type: tff.Type, result_element_type: tff.Type, body: TensorFunction
) -> Sequence[tf.Tensor]:
    """Returns the handle of a dataset with `body` applied to each element."""
    dataset = _flat_dataset(handle, element_type).map(
        lambda *element: values.rebuild_element(body(element), result_element_type)
    )
    return [tf.data.experimental.to_variant(dataset)]


def selected(
    keys: tf.Tensor, result_element_type: tff.Type, body: TensorFunction
) -> Sequence[tf.Tensor]:
    """Returns the handle of a dataset with what `body` gives for each key."""
    dataset = tf.data.Dataset.from_tensor_slices(keys).map(
        lambda key: values.rebuild_element(body([key]), result_element_type)
    )
    return [tf.data.experimental.to_variant(dataset)]


def reduced(
    handle: tf.Tensor, element_type: tff.Type, zero: Sequence[tf.Tensor], body: TensorFunction
) -> Sequence[tf.Tensor]:
    """Reduces a dataset. `body` takes the running total's tensors, and then the element's."""

    def step(total: Sequence[tf.Tensor], element: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
        return tuple(body([*total, *element]))

    return _flat_dataset(handle, element_type).reduce(tuple(zero), step)


def summed(handle: tf.Tensor, element_type: tff.Type) -> Sequence[tf.Tensor]:
    """Returns the sum of a dataset's elements."""
    specs = [values.spec(leaf_type) for leaf_type in tff.structure.flatten(element_type)]
    zero = [tf.zeros([size or 0 for size in spec.shape], spec.dtype) for spec in specs]

    def add(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        total = tensors[: len(zero)]
        element = tensors[len(zero) :]
        return list(map(tf.add, total, element))

    return reduced(handle, element_type, zero, add)


def _flat_dataset(handle: tf.Tensor, element_type: tff.Type) -> tf.data.Dataset:
    """Returns elements as tuples in the type's order. A dataset sorts a mapping by its keys."""
    dataset = tf.data.experimental.from_variant(handle, (values.element_spec(element_type),))
    return dataset.map(lambda nested: tuple(values.flatten(nested, element_type)))
