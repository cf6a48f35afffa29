"""One client pass, bound to the values of one call."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.base.arrays import is_shareable
from fedsim.runtime.clients import Cohort, Column
from fedsim.runtime.compiler.dataflow import Value
from fedsim.runtime.compiler.stages import ClientPass, Tensors

_WORTH_SHARING = 1 << 14  # Bytes.
_FEW_CLIENTS = 64  # Among more, one long client that starts last hardly delays the end.


@dataclasses.dataclass(frozen=True)
class Leaf:
    """One of the tensors of a cohort. Other values at clients are plain lists of tensors."""

    cohort: Cohort
    index: int


@dataclasses.dataclass(frozen=True)
class Partial:
    """The sums of some clients, and what each of them keeps for later."""

    sums: Tensors
    kept: dict[int, Tensors]


class Fold:
    def __init__(self, work: ClientPass, known: dict[Value, Any], count: int):
        self.work, self.own = work, [known[value] for value in work.own]
        self.shared = [known[value] for value in work.shared]
        self._copies: dict[str, Tensors] = {}
        self.zero = Partial([known[value] for value in work.zero], {})
        self.cohort = next((leaf.cohort for leaf in self.own if isinstance(leaf, Leaf)), None)
        self.sizes = np.ones(count, np.int64) if self.cohort is None else self.cohort.sizes

    def starting_order(self, blocks: list[np.ndarray]) -> list[int]:
        """Datasets merge in the order given, as in stock TFF, but the longest start first."""
        lengths = np.zeros(len(self.sizes), np.int64)
        for value, own in zip(self.work.own, self.own, strict=True):
            if value.spec.dtype == tf.variant and len(lengths) <= _FEW_CLIENTS:
                counts = [tf.raw_ops.DatasetCardinality(input_dataset=d) for d in own]
                lengths += np.array(counts, np.int64)
        if not lengths.any():
            return list(range(len(blocks)))
        return np.argsort([-lengths[block].sum() for block in blocks], kind="stable").tolist()

    def copy_to(self, devices: Sequence[str]) -> None:
        """Sends what all clients share, such as the weights, once to each device."""
        for device in devices:
            with tf.device(device):
                self._copies[device] = [tf.identity(tensor) for tensor in self.shared]

    def add(self, start: Partial, members: np.ndarray, device: str) -> Partial:
        """Adds clients to a partial sum, in order. If it fails, nothing has changed."""
        shared, sums, kept = self._copies[device], start.sums, dict(start.kept)
        packed = {} if self.cohort is None else dict(enumerate(self.cohort.pack(members)))
        with tf.device(device):
            if self.work.add_block and all(isinstance(own, Leaf) for own in self.own):
                columns = [_as_tensors(packed[leaf.index], device) for leaf in self.own]
                count = _as_tensor(np.array(len(members), np.int32), device)
                return Partial(self.work.add_block(shared, sums, columns, count), kept)
            for i, member in enumerate(members.tolist()):
                own = [
                    tf.constant(packed[o.index].of(i)) if isinstance(o, Leaf) else o[member]
                    for o in self.own
                ]
                sums, kept[member] = self.work.add_client(shared, sums, own)
        return Partial(sums, kept)

    def merge(self, left: Partial, right: Partial) -> Partial:
        left.kept.update(right.kept)
        sums = self.work.merge(self.shared, left.sums, right.sums) if left.sums else []
        return Partial(sums, left.kept)


def _as_tensors(column: Column, device: str) -> Column:
    return Column(*(None if part is None else _as_tensor(part, device) for part in column))


def _as_tensor(array: np.ndarray, device: str) -> tf.Tensor:
    if array.nbytes > _WORTH_SHARING and is_shareable(array):
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return tf_internals.eager_tensor(array, device)
