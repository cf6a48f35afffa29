"""What a worker does with its blocks. It keeps compiled computations, and no client's data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import ray
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.base.frozen import Frozen
from fedsim.runtime.clients import Cohort, Column
from fedsim.runtime.ray.messages import Block, PassInputs, Reply, decode, encode_result
from fedsim.runtime.streams.client_pass import BoundPass, ClientTensors, CohortColumn
from fedsim.runtime.streams.jobs import Job
from fedsim.runtime.streams.merging import MergeTree
from fedsim.runtime.streams.pool import StreamPool
from fedsim.runtime.streams.program import Program, compile_for


class BlockRunner:
    """Runs the blocks that the driver sends on this machine's streams."""

    def __init__(self, workers: int | None, devices: Sequence[str]):
        self._pool = StreamPool(workers, devices)
        self._programs: dict[str, Program] = {}
        self._frozen: dict[str, Frozen] = {}

    def run(self, inputs: PassInputs, blocks: list[Block]) -> Reply:
        """Runs blocks in order, up to the first with a client that does not fit in memory."""
        too_large = None
        received: list[tuple[np.ndarray, np.ndarray]] = []
        cohort = _ReceivedCohort(blocks)
        if inputs.has_receiver:
            cohort.receiver = lambda members, rows: received.append((members, rows))
        with tf.device(self._pool.devices[0]):
            bound = self._bind(inputs, blocks, cohort)
            tree = MergeTree(bound.merge)
            jobs = [Job(block.number, [block.members]) for block in blocks]
            try:
                for span, result in self._pool.run_jobs(bound, jobs):
                    tree.put(span, result)
            except _TooLargeError as error:
                too_large = error.member
        parts = {span: encode_result(part) for span, part in tree.parts.items()}
        return Reply(parts, too_large, list(received))

    def _bind(self, inputs: PassInputs, blocks: list[Block], cohort: Cohort) -> BoundPass:
        functions = self._compile(inputs.computation).stages[inputs.stage].clients
        assert functions is not None
        others = iter(_decode_others(blocks, count=inputs.column_indices.count(None)))
        own: list[ClientTensors] = [
            next(others) if index is None else CohortColumn(cohort, index)
            for index in inputs.column_indices
        ]
        return BoundPass(functions, decode(inputs.shared), decode(inputs.zero), own, len(cohort))

    def _compile(self, reference: ray.ObjectRef) -> Program:
        key = reference.hex()
        if key not in self._programs:
            serialized, weights = ray.get(reference)
            for name in weights.keys() - self._frozen.keys():
                self._frozen[name] = Frozen(name, tf.constant(ray.get(weights[name])))
            computation = tff.framework.deserialize_computation(serialized)
            self._programs[key] = compile_for(self._pool.devices, computation)
        return self._programs[key]


def _decode_others(blocks: list[Block], count: int) -> list[dict[int, tf.Tensor]]:
    """Returns each of the `count` tensors that are in no column, by member."""
    others: list[dict[int, tf.Tensor]] = [{} for _ in range(count)]
    if not count:
        return others
    for block in blocks:
        for member, encoded in zip(block.members.tolist(), block.others, strict=True):
            for by_member, tensor in zip(others, decode(encoded), strict=True):
                by_member[member] = tensor
    return others


class _TooLargeError(Exception):
    """A client ran out of memory alone. Only the driver can make it need less."""

    def __init__(self, member: int):
        super().__init__(member)
        self.member = member


class _ReceivedCohort(Cohort):
    """The clients that came in some blocks, under their member numbers in the whole cohort."""

    def __init__(self, blocks: list[Block]):
        self._locations = {
            member: (block, position)
            for block in blocks
            for position, member in enumerate(block.members.tolist())
        }

    def __len__(self) -> int:
        return max(self._locations, default=-1) + 1

    def __getitem__(self, member: Any) -> tuple[np.ndarray, ...]:
        block, position = self._locations[member]
        return tuple(column.of(position) for column in block.columns)

    @property
    def sizes(self) -> np.ndarray:
        return np.ones(len(self), np.int64)

    def pack(self, members: np.ndarray) -> list[Column]:
        """Packs a whole block, or one member of a block that ran out of memory."""
        block, position = self._locations[members[0]]
        if len(members) == len(block.members):
            return block.columns
        return [_column_of_one(column, position) for column in block.columns]

    def shrink(self, member: int) -> bool:
        raise _TooLargeError(member)

    def settle(self, member: int, fitted: bool) -> None:
        """Does nothing, since the driver keeps the record."""


def _column_of_one(column: Column, position: int) -> Column:
    array = column.of(position)
    if column.bounds is None:
        return Column(np.asarray(array)[np.newaxis])
    return Column(array, np.array([0, len(array)], np.int64))
