"""A sum over clients that can also collect a row from each."""

from typing import Any

import tensorflow as tf
import tensorflow_federated as tff


def sum_or_concatenate(values: tff.Value) -> tff.Value:
    """Adds up a structure of tensors over the clients, and returns it at the server.

    A tensor whose first axis has no fixed length is concatenated instead.
    """
    member_type = values.type_signature.member

    @tff.tensorflow.computation
    def zero() -> Any:
        return tff.types.structure_from_tensor_type_tree(
            lambda leaf: tf.zeros([size or 0 for size in leaf.shape], leaf.dtype), member_type
        )

    @tff.tensorflow.computation(member_type, member_type)
    def merge(a: Any, b: Any) -> Any:
        return tf.nest.map_structure(_merge_tensors, a, b)

    @tff.tensorflow.computation(member_type)
    def report(total: Any) -> Any:
        return total

    return tff.federated_aggregate(values, zero(), merge, merge, report)


def _merge_tensors(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return a + b if a.shape.is_fully_defined() else tf.concat([a, b], 0)
