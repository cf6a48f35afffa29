"""Python values as flat lists of tensors, and back, by their TFF types."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np
import tensorflow as tf
import tensorflow_federated as tff


def at_clients(type_spec: tff.Type) -> bool:
    """Returns whether a value of this type is a list with an entry for each client."""
    return isinstance(type_spec, tff.FederatedType) and not type_spec.all_equal


def member_type(type_spec: tff.Type) -> tff.Type:
    """Returns the type without its placement, if it has one."""
    return type_spec.member if isinstance(type_spec, tff.FederatedType) else type_spec


def spec(type_spec: tff.Type) -> tf.TensorSpec:
    """Returns the spec of the tensor that holds a leaf. For a sequence, it is a dataset handle."""
    if isinstance(type_spec, tff.SequenceType):
        return tf.TensorSpec([], tf.variant)
    is_text = type_spec.dtype.kind in "US"
    return tf.TensorSpec(type_spec.shape, tf.string if is_text else type_spec.dtype)


def element_spec(element_type: tff.Type) -> Any:
    """Returns the nest of specs of a dataset whose elements have this type."""
    return tff.types.structure_from_tensor_type_tree(spec, element_type)


def parts(value: Any, type_spec: tff.StructType) -> list[Any]:
    """Returns the members of a container, in its type's order."""
    names = tff.structure.name_list_with_nones(type_spec)
    if isinstance(value, tf.SparseTensor | tf.RaggedTensor):
        value = tff.structure.from_container(value)
    elif attrs.has(type(value)):
        value = attrs.asdict(value, recurse=False)
    elif hasattr(value, "__dataclass_fields__"):
        value = vars(value)
    if isinstance(value, Mapping) and set(value) == set(names):
        return [value[name] for name in names]
    if isinstance(value, list | tuple | tff.structure.Struct) and len(value) == len(names):
        return list(value)
    raise TypeError(f"Expected a value of type {type_spec}, not this {type(value).__name__}.")


def flatten(value: object, type_spec: tff.Type) -> list[tf.Tensor]:
    """Returns a tensor for each leaf of the type. Raises TypeError if the value is not of it."""
    if isinstance(type_spec, tff.StructType):
        tensors = []
        for part, part_type in zip(parts(value, type_spec), type_spec, strict=True):
            tensors += flatten(part, part_type)
        return tensors
    if isinstance(type_spec, tff.SequenceType):
        return [tf.data.experimental.to_variant(_as_dataset(value, type_spec))]
    expected = spec(type_spec)
    tensor = tf.convert_to_tensor(value, expected.dtype)
    if not expected.shape.is_compatible_with(tensor.shape):
        raise TypeError(f"Expected a value of type {type_spec}, not one of shape {tensor.shape}.")
    return [tensor]


def rebuild(leaves: Iterator[tf.Tensor], type_spec: tff.Type, as_numpy: bool) -> Any:
    """Takes one value's leaves from the iterator. Structures come back as `Struct`s."""
    if isinstance(type_spec, tff.StructType):
        members = [
            (name, rebuild(leaves, part_type, as_numpy))
            for name, part_type in tff.structure.iter_elements(type_spec)
        ]
        return tff.structure.Struct(members)
    leaf = next(leaves)
    if isinstance(type_spec, tff.SequenceType):
        return tf.data.experimental.from_variant(leaf, element_spec(type_spec.element))
    if as_numpy:
        return np.array(leaf)[()]  # The empty index makes a scalar of an array without axes.
    return leaf


def rebuild_element(tensors: Iterable[tf.Tensor], element_type: tff.Type) -> Any:
    """Returns flat tensors as a dataset's element, in the containers that its type names."""
    structure = rebuild(iter(tensors), element_type, as_numpy=False)
    return tff.types.type_to_py_container(structure, element_type)


def serialize_elements(sequence: Iterable[object], element_type: tff.Type) -> tf.Tensor:
    """Returns a table of bytes with a row for each element, since their shapes may differ."""
    rows = []
    for element in sequence:
        tensors = flatten(element, element_type)
        rows.append([tf.io.serialize_tensor(tensor).numpy() for tensor in tensors])
    num_columns = len(tff.structure.flatten(element_type))
    return tf.constant(rows, tf.string, [len(rows), num_columns])


def parse_elements(table: tf.Tensor, element_type: tff.Type) -> tf.data.Dataset:
    """Returns the dataset of a table that `serialize_elements` has made."""
    specs = [spec(leaf_type) for leaf_type in tff.structure.flatten(element_type)]

    def parse(row: tf.Tensor) -> Any:
        tensors = [
            tf.ensure_shape(tf.io.parse_tensor(row[column], expected.dtype), expected.shape)
            for column, expected in enumerate(specs)
        ]
        return rebuild_element(tensors, element_type)

    return tf.data.Dataset.from_tensor_slices(table).map(parse)


def _as_dataset(value: object, type_spec: tff.SequenceType) -> tf.data.Dataset:
    if isinstance(value, list):
        return parse_elements(serialize_elements(value, type_spec.element), type_spec.element)
    if not isinstance(value, tf.data.Dataset):
        raise TypeError(f"Expected a dataset of type {type_spec}, not this {type(value).__name__}.")
    found = tff.types.tensorflow_to_type(value.element_spec)
    if not type_spec.element.is_assignable_from(found):
        raise TypeError(f"Expected a dataset of type {type_spec}, not one of type {found}*.")
    return value
