"""Python values as flat lists of tensors, and back, by their TFF types."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np
import tensorflow as tf
import tensorflow_federated as tff


def at_clients(kind: tff.Type) -> bool:
    """Whether a value of this type is a list with an entry for each client."""
    return isinstance(kind, tff.FederatedType) and not kind.all_equal


def spec(kind: tff.Type) -> tf.TensorSpec:
    """The tensor that holds a leaf. A sequence is held as a dataset's handle."""
    if isinstance(kind, tff.SequenceType):
        return tf.TensorSpec([], tf.variant)
    return tf.TensorSpec(kind.shape, tf.string if kind.dtype.kind in "US" else kind.dtype)


def element_spec(element: tff.Type) -> Any:
    return tff.types.structure_from_tensor_type_tree(spec, element)


def parts(value: Any, kind: tff.StructType) -> list[Any]:
    """Returns the members of a container, in its type's order."""
    names = tff.structure.name_list_with_nones(kind)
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
    raise TypeError(f"Expected a value of type {kind}, not this {type(value).__name__}.")


def flatten(value: Any, kind: tff.Type) -> list[tf.Tensor]:
    if isinstance(kind, tff.StructType):
        members = zip(parts(value, kind), kind, strict=True)
        return [leaf for member in members for leaf in flatten(*member)]
    if isinstance(kind, tff.SequenceType):
        return [tf.data.experimental.to_variant(_as_dataset(value, kind))]
    expected = spec(kind)
    tensor = tf.convert_to_tensor(value, expected.dtype)
    if not expected.shape.is_compatible_with(tensor.shape):
        raise TypeError(f"Expected a value of type {kind}, not one of shape {tensor.shape}.")
    return [tensor]


def _as_dataset(value: Any, kind: tff.SequenceType) -> tf.data.Dataset:
    if isinstance(value, list):
        return parse_elements(serialize_elements(value, kind.element), kind.element)
    if not isinstance(value, tf.data.Dataset):
        raise TypeError(f"Expected a dataset of type {kind}, not this {type(value).__name__}.")
    found = tff.types.tensorflow_to_type(value.element_spec)
    if not kind.element.is_assignable_from(found):
        raise TypeError(f"Expected a dataset of type {kind}, not one of type {found}*.")
    return value


def serialize_elements(sequence: Iterable[Any], element: tff.Type) -> tf.Tensor:
    """Returns a table of bytes with a row for each element, since their shapes may differ."""
    rows = (flatten(value, element) for value in sequence)
    texts = [[tf.io.serialize_tensor(tensor).numpy() for tensor in row] for row in rows]
    return tf.constant(texts, tf.string, [len(texts), len(tff.structure.flatten(element))])


def parse_elements(table: tf.Tensor, element: tff.Type) -> tf.data.Dataset:
    specs = [spec(kind) for kind in tff.structure.flatten(element)]

    def parse(row: tf.Tensor) -> Any:
        parsed = (tf.io.parse_tensor(row[i], s.dtype) for i, s in enumerate(specs))
        tensors = map(tf.ensure_shape, parsed, (s.shape for s in specs))
        return tff.types.type_to_py_container(rebuild(tensors, element, False), element)

    return tf.data.Dataset.from_tensor_slices(table).map(parse)


def rebuild(leaves: Iterator[Any], kind: tff.Type, as_numpy: bool) -> Any:
    """Takes one value's leaves from the iterator. Structures come back as `Struct`s."""
    if isinstance(kind, tff.StructType):
        members = tff.structure.iter_elements(kind)
        return tff.structure.Struct([(n, rebuild(leaves, t, as_numpy)) for n, t in members])
    leaf = next(leaves)
    if isinstance(kind, tff.SequenceType):
        return tf.data.experimental.from_variant(leaf, element_spec(kind.element))
    return np.array(leaf)[()] if as_numpy else leaf
