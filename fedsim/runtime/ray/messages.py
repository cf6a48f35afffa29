"""What the driver and a worker send each other. Tensors travel as NumPy arrays."""

from typing import NamedTuple, TypeAlias

import numpy as np
import ray
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.runtime.clients import Column
from fedsim.runtime.streams.client_pass import PartialResult
from fedsim.runtime.streams.merging import Span


class EncodedDataset(NamedTuple):
    """A dataset, as the bytes of the graph that makes it."""

    graph: bytes


EncodedTensor: TypeAlias = np.ndarray | np.generic | bytes | EncodedDataset


class EncodedResult(NamedTuple):
    """A `PartialResult` on its way to the driver."""

    sums: list[EncodedTensor]
    kept: dict[int, list[EncodedTensor]]


class PassInputs(NamedTuple):
    """What all blocks of a pass share. It is stored once, and each node fetches it once."""

    computation: ray.ObjectRef  # A worker fetches and compiles it on first sight.
    stage: int
    shared: list[EncodedTensor]
    zero: list[EncodedTensor]
    # For each of a client's tensors, its index in `Block.columns`, or None if it is in `others`.
    column_indices: list[int | None]
    has_receiver: bool  # Whether the driver's cohort has one.


class Block(NamedTuple):
    """Some clients' data, and the number that fixes where their sums merge."""

    number: int
    members: np.ndarray
    columns: list[Column]
    others: list[list[EncodedTensor]]  # For each member, its tensors that are in no column.


class Reply(NamedTuple):
    """A worker's results for some blocks."""

    parts: dict[Span, EncodedResult]  # Those of its `MergeTree`.
    too_large: int | None  # The member that ran out of memory alone, at which the worker stopped.
    received: list[tuple[np.ndarray, np.ndarray]]  # Members and their rows, for the receiver.


def encode(tensors: list[tf.Tensor]) -> list[EncodedTensor]:
    """Returns tensors in a form that Ray can send."""
    return [_encode_tensor(tensor) for tensor in tensors]


def decode(encoded: list[EncodedTensor]) -> list[tf.Tensor]:
    """Undoes `encode`."""
    return [_decode_tensor(value) for value in encoded]


def encode_result(result: PartialResult) -> EncodedResult:
    """Returns a partial result in a form that Ray can send."""
    kept = {member: encode(tensors) for member, tensors in result.kept.items()}
    return EncodedResult(encode(result.sums), kept)


def decode_result(result: EncodedResult) -> PartialResult:
    """Undoes `encode_result`."""
    kept = {member: decode(encoded) for member, encoded in result.kept.items()}
    return PartialResult(decode(result.sums), kept)


def _encode_tensor(tensor: tf.Tensor) -> EncodedTensor:
    if tensor.dtype != tf.variant:
        return tensor.numpy()
    try:
        return EncodedDataset(tf.raw_ops.DatasetToGraphV2(input_dataset=tensor).numpy())
    except tf.errors.OpError as error:
        raise InputError(
            "--runtime=ray cannot send a dataset that depends on this process, such as one made "
            "from a generator. Make it from tensors or files, or use --runtime=local."
        ) from error


def _decode_tensor(value: EncodedTensor) -> tf.Tensor:
    if isinstance(value, EncodedDataset):
        return tf.raw_ops.DatasetFromGraph(graph_def=value.graph)
    is_text = np.asarray(value).dtype.kind in "OS"
    return tf.constant(value, tf.string if is_text else None)
