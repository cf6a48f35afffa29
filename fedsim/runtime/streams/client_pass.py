"""One pass over the clients, bound to the tensors of one call."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.base.arrays import empty_aligned, is_shareable
from fedsim.runtime.clients import Cohort, Column
from fedsim.runtime.compiler.stages import Tensors
from fedsim.runtime.streams.program import ClientFunctions, TensorColumn

_MIN_BYTES_TO_SHARE = 1 << 14  # A smaller array is quicker to copy.
_MAX_CLIENTS_TO_REORDER = 64  # Among more, one long client that starts last hardly delays the end.


@dataclasses.dataclass(frozen=True)
class CohortColumn:
    """One of the tensors that a cohort has for each client, not yet loaded."""

    cohort: Cohort
    index: int  # Among the columns that `Cohort.pack` returns.


# One tensor of each client: still in a cohort, or else indexed by the client's member number.
ClientTensors: TypeAlias = CohortColumn | Sequence[tf.Tensor] | Mapping[int, tf.Tensor]


@dataclasses.dataclass(frozen=True)
class PartialResult:
    """The sums of some clients, and what each of those members keeps for later."""

    sums: Tensors
    kept: dict[int, Tensors]


class BoundPass:
    """A client pass with its inputs. It adds blocks of clients to partial results, and merges them.

    Attributes:
      zero: The result of no clients.
      cohort: The source of the clients' data, or None if they were given as lists.
      sizes: The cost of each client, for cutting blocks.
    """

    def __init__(
        self,
        functions: ClientFunctions,
        shared: Tensors,
        zero: Tensors,
        own: Sequence[ClientTensors],
        num_clients: int,
    ):
        self.functions = functions
        self.shared = shared
        self.zero = PartialResult(zero, {})
        self.own = own
        self._cohort_columns = [tensors for tensors in own if isinstance(tensors, CohortColumn)]
        self.cohort = self._cohort_columns[0].cohort if self._cohort_columns else None
        self.sizes = np.ones(num_clients, np.int64) if self.cohort is None else self.cohort.sizes
        self._shared_by_device: dict[str, Tensors] = {}

    def starting_order(self, blocks: list[np.ndarray]) -> list[int]:
        """Returns the indices of the blocks, with those of the longest datasets first.

        Only the start is reordered. Datasets merge in the order given, as in stock TFF.
        """
        lengths = self._dataset_lengths()
        if not lengths.any():
            return list(range(len(blocks)))
        return np.argsort([-lengths[block].sum() for block in blocks], kind="stable").tolist()

    def copy_to(self, devices: Sequence[str]) -> None:
        """Sends what all clients share, such as the weights, once to each device."""
        for device in devices:
            with tf.device(device):
                self._shared_by_device[device] = [
                    tensor if tensor.backing_device.endswith(device) else tf.identity(tensor)
                    for tensor in self.shared
                ]

    @property
    def adds_whole_blocks(self) -> bool:
        """Whether the graph loops over clients, so that a call can take several blocks."""
        if self.cohort is None or len(self._cohort_columns) != len(self.own):
            return False
        return bool(
            self.functions.add_block or (self.functions.add_block_keeping and self.cohort.receiver)
        )

    def add(
        self, start: PartialResult, members: np.ndarray, device: str, block_ends: Sequence[int]
    ) -> PartialResult:
        """Adds clients to a partial result, in order. If it fails, nothing has changed.

        `block_ends` cuts the members into 1, 2 or 4 blocks, which are added apart and merged.
        """
        shared = self._shared_by_device[device]
        sums = start.sums
        kept = dict(start.kept)
        columns = [] if self.cohort is None else self.cohort.pack(members)
        receiver = None if self.cohort is None else self.cohort.receiver
        with tf.device(device):
            if self.adds_whole_blocks and self.functions.add_block:
                block = self._block(columns, block_ends, device)
                sums = self.functions.add_block(shared, sums, *block)
            elif self.adds_whole_blocks and self.functions.add_block_keeping and receiver:
                block = self._block(columns, block_ends, device)
                [vector] = self.functions.client_pass.kept
                shape = (len(members), *vector.spec.shape)
                room = _as_tensor(empty_aligned(shape, np.float32), device)
                *sums, rows = self.functions.add_block_keeping(shared, sums, *block, room)
                receiver(members, np.asarray(memoryview(rows)))  # `numpy()` would copy them.
            else:
                for position, member in enumerate(members.tolist()):
                    own = self._tensors_of(member, columns, position)
                    sums, kept[member] = self.functions.add_client(shared, sums, own)
        return PartialResult(sums, kept)

    def merge(self, left: PartialResult, right: PartialResult) -> PartialResult:
        """Merges two partial results. The left one must not be used again."""
        left.kept.update(right.kept)
        sums = self.functions.merge(self.shared, left.sums, right.sums) if left.sums else []
        return PartialResult(sums, left.kept)

    def _block(
        self, columns: list[Column], block_ends: Sequence[int], device: str
    ) -> tuple[list[TensorColumn], tf.Tensor]:
        """Returns the columns that the pass reads, and where the blocks end, as tensors."""
        tensors = [_to_device(columns[own.index], device) for own in self._cohort_columns]
        return tensors, _as_tensor(np.array(block_ends, np.int32), device)

    def _tensors_of(self, member: int, columns: list[Column], position: int) -> Tensors:
        """Returns a member's own inputs. `position` is its index in the packed `columns`."""
        tensors = []
        for own in self.own:
            if isinstance(own, CohortColumn):
                tensors.append(tf.constant(columns[own.index].of(position)))
            else:
                tensors.append(own[member])
        return tensors

    def _dataset_lengths(self) -> np.ndarray:
        """Returns the elements in each client's datasets, or zeros if there are many clients."""
        lengths = np.zeros(len(self.sizes), np.int64)
        if len(lengths) > _MAX_CLIENTS_TO_REORDER:
            return lengths
        for value, own in zip(self.functions.client_pass.own, self.own, strict=True):
            if value.spec.dtype == tf.variant and not isinstance(own, CohortColumn):
                counts = [tf.raw_ops.DatasetCardinality(input_dataset=handle) for handle in own]
                lengths += np.array(counts, np.int64)
        return lengths


def _to_device(column: Column, device: str) -> TensorColumn:
    values = _as_tensor(column.values, device)
    bounds = None if column.bounds is None else _as_tensor(column.bounds, device)
    return TensorColumn(values, bounds)


def _as_tensor(array: np.ndarray, device: str) -> tf.Tensor:
    if array.nbytes > _MIN_BYTES_TO_SHARE and is_shareable(array):
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return tf_internals.eager_tensor(array, device)
