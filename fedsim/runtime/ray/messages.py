"""What the driver and a worker send each other. Tensors travel as NumPy arrays."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.runtime.clients import Column
from fedsim.runtime.streams.client_pass import Partial


class Common(NamedTuple):
    """What all blocks of a pass share. It is stored once, and each node fetches it once."""

    computation: Any  # A reference to its bytes, which a worker fetches on first sight.
    stage: int
    shared: list[Any]
    zero: list[Any]
    columns: list[int | None]  # For each of a client's tensors, its place among the columns.


class Block(NamedTuple):
    number: int
    members: np.ndarray
    columns: list[Column]
    others: list[list[Any]]  # For each member, its tensors that are in no column.


class Reply(NamedTuple):
    parts: dict[tuple[int, int], Partial]  # Of a `MergeTree`.
    too_large: int | None  # The member that ran out of memory alone, at which the worker stopped.


class _Dataset(NamedTuple):
    graph: bytes


def encode(tensors: list[tf.Tensor]) -> list[Any]:
    return [_as_graph(t) if t.dtype == tf.variant else t.numpy() for t in tensors]


def decode(arrays: list[Any]) -> list[tf.Tensor]:
    return [
        tf.raw_ops.DatasetFromGraph(graph_def=a.graph)
        if isinstance(a, _Dataset)
        else tf.constant(a, tf.string if np.asarray(a).dtype.kind in "OS" else None)
        for a in arrays
    ]


def converted(partial: Partial, convert: Any) -> Partial:
    return Partial(convert(partial.sums), {m: convert(kept) for m, kept in partial.kept.items()})


def _as_graph(handle: tf.Tensor) -> _Dataset:
    try:
        return _Dataset(tf.raw_ops.DatasetToGraphV2(input_dataset=handle).numpy())
    except tf.errors.OpError as error:
        raise InputError(
            "--runtime=ray cannot send a dataset that depends on this process, such as one made "
            "from a generator. Make it from tensors or files, or use --runtime=local."
        ) from error
