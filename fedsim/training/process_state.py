"""A process's state as plain arrays, which need no pickle, and back, by its TFF type."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.runtime import values


def to_arrays(process: tff.templates.IterativeProcess, state: Any) -> list[Any]:
    return list(_flatten(state, process.initialize.type_signature.result))


def from_arrays(process: tff.templates.IterativeProcess, arrays: Sequence[np.ndarray]) -> Any:
    kind = process.initialize.type_signature.result
    return tff.types.type_to_py_container(_rebuild(iter(arrays), kind), kind)


def _flatten(value: Any, kind: tff.Type) -> Iterator[Any]:
    if isinstance(kind, tff.FederatedType):
        yield from _flatten(value, kind.member)
    elif isinstance(kind, tff.StructType):
        members = values.parts(value, kind)
        for index in _stored_order(kind):
            yield from _flatten(members[index], kind[index])
    elif isinstance(kind, tff.SequenceType):
        yield _as_bytes(values.serialize_elements(value, kind.element))
    elif _is_plain(kind):
        yield value
    else:
        yield _as_bytes(tf.convert_to_tensor(value, values.spec(kind).dtype))


def _rebuild(arrays: Iterator[np.ndarray], kind: tff.Type) -> Any:
    if isinstance(kind, tff.FederatedType):
        return _rebuild(arrays, kind.member)
    if isinstance(kind, tff.StructType):
        members = {index: _rebuild(arrays, kind[index]) for index in _stored_order(kind)}
        names = tff.structure.name_list_with_nones(kind)
        return tff.structure.Struct([(name, members[index]) for index, name in enumerate(names)])
    array = next(arrays)
    if isinstance(kind, tff.SequenceType):
        return values.parse_elements(tf.io.parse_tensor(array.tobytes(), tf.string), kind.element)
    if _is_plain(kind) or array.dtype != np.uint8:  # Early releases kept stock TFF's text as it is.
        return array
    return tf.io.parse_tensor(array.tobytes(), values.spec(kind).dtype).numpy()


def _stored_order(kind: tff.StructType) -> list[int]:
    """That of `tf.nest`, in which checkpoints have always been: a mapping's keys are sorted."""
    order = list(range(len(kind)))
    if kind.python_container is not None and issubclass(kind.python_container, Mapping):
        names = tff.structure.name_list_with_nones(kind)
        order.sort(key=names.__getitem__)
    return order


def _is_plain(kind: tff.TensorType) -> bool:
    """Whether NumPy's files keep the type. They do not keep bfloat16, or text of any length."""
    return kind.dtype.kind in "biufc"


def _as_bytes(tensor: tf.Tensor) -> np.ndarray:
    return np.frombuffer(tf.io.serialize_tensor(tensor).numpy(), np.uint8)
