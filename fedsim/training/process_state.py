"""A process's state as plain arrays, which need no pickle, and back, by its TFF type."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff
from numpy.typing import ArrayLike

from fedsim.runtime import values


def to_arrays(process: tff.templates.IterativeProcess, state: Any) -> list[ArrayLike]:
    """Returns the state's tensors. What NumPy's files cannot hold becomes an array of bytes."""
    return list(_flatten(state, process.initialize.type_signature.result))


def from_arrays(process: tff.templates.IterativeProcess, arrays: Sequence[ArrayLike]) -> Any:
    """Undoes `to_arrays`."""
    value_type = process.initialize.type_signature.result
    return tff.types.type_to_py_container(_rebuild(map(np.asarray, arrays), value_type), value_type)


def _flatten(value: Any, value_type: tff.Type) -> Iterator[ArrayLike]:
    if isinstance(value_type, tff.FederatedType):
        yield from _flatten(value, value_type.member)
    elif isinstance(value_type, tff.StructType):
        members = values.parts(value, value_type)
        for index in _stored_order(value_type):
            yield from _flatten(members[index], value_type[index])
    elif isinstance(value_type, tff.SequenceType):
        yield _as_bytes(values.serialize_elements(value, value_type.element))
    elif _is_plain(value_type):
        yield value
    else:
        yield _as_bytes(tf.convert_to_tensor(value, values.spec(value_type).dtype))


def _rebuild(arrays: Iterator[np.ndarray], value_type: tff.Type) -> Any:
    if isinstance(value_type, tff.FederatedType):
        return _rebuild(arrays, value_type.member)
    if isinstance(value_type, tff.StructType):
        members = {
            index: _rebuild(arrays, value_type[index]) for index in _stored_order(value_type)
        }
        names = tff.structure.name_list_with_nones(value_type)
        return tff.structure.Struct([(name, members[index]) for index, name in enumerate(names)])
    array = next(arrays)
    if isinstance(value_type, tff.SequenceType):
        return values.parse_elements(
            tf.io.parse_tensor(array.tobytes(), tf.string), value_type.element
        )
    # Early releases kept stock TFF's text as it is.
    if _is_plain(value_type) or array.dtype != np.uint8:
        return array
    return tf.io.parse_tensor(array.tobytes(), values.spec(value_type).dtype).numpy()


def _stored_order(value_type: tff.StructType) -> list[int]:
    """Returns the order of the members in a checkpoint. As in `tf.nest`, keys are sorted."""
    order = list(range(len(value_type)))
    if value_type.python_container is not None and issubclass(value_type.python_container, Mapping):
        names = tff.structure.name_list_with_nones(value_type)
        order.sort(key=names.__getitem__)
    return order


def _is_plain(value_type: tff.TensorType) -> bool:
    """Whether NumPy's files keep the type. They do not keep bfloat16, or text of any length."""
    return value_type.dtype.kind in "biufc"


def _as_bytes(tensor: tf.Tensor) -> np.ndarray:
    return np.frombuffer(tf.io.serialize_tensor(tensor).numpy(), np.uint8)
