"""What a worker does with its blocks. It keeps compiled computations, and no client's data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import ray
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.runtime.clients import Cohort, Column
from fedsim.runtime.ray.messages import Block, Common, Reply, converted, decode, encode
from fedsim.runtime.streams.client_pass import Fold, Leaf
from fedsim.runtime.streams.context import Program, compile_for
from fedsim.runtime.streams.merging import MergeTree
from fedsim.runtime.streams.pool import Streams


class _TooLargeError(Exception):
    """Only the driver can make a client need less."""


class _Shipped(Cohort):
    """The members that came in some blocks, by their places in the whole cohort."""

    def __init__(self, blocks: list[Block]):
        self._places = {m: (b, i) for b in blocks for i, m in enumerate(b.members.tolist())}

    def __len__(self) -> int:
        return max(self._places, default=-1) + 1

    def __getitem__(self, member: Any) -> Any:
        block, place = self._places[member]
        return tuple(column.of(place) for column in block.columns)

    @property
    def sizes(self) -> np.ndarray:
        return np.ones(len(self), np.int64)

    def pack(self, members: np.ndarray) -> list[Column]:
        """Is asked for a whole block, or for one member of a block that ran out of memory."""
        block, _ = self._places[members[0]]
        if len(members) == len(block.members):
            return block.columns
        return [
            Column(np.asarray(own)[None])
            if c.bounds is None
            else Column(own, np.array([0, len(own)], np.int64))
            for c, own in zip(block.columns, self[members[0]], strict=True)
        ]

    def shrink(self, member: int) -> bool:
        raise _TooLargeError(member)

    def settle(self, member: int, fitted: bool) -> None:
        pass


class Node:
    def __init__(self, workers: int | None, devices: Sequence[str]):
        self._streams = Streams(workers, devices)
        self._programs: dict[str, Program] = {}

    def work(self, common: Common, blocks: list[Block]) -> Reply:
        with tf.device(self._streams.devices[0]):
            fold, too_large = self._fold(common, blocks), None
            tree = MergeTree(fold.merge)
            partials = self._streams.partials(fold, [block.members for block in blocks])
            try:
                for partial, block in zip(partials, blocks, strict=True):
                    tree.put(block.number, 1, partial)
            except _TooLargeError as error:
                [too_large] = error.args
        return Reply({place: converted(p, encode) for place, p in tree.parts.items()}, too_large)

    def _fold(self, common: Common, blocks: list[Block]) -> Fold:
        key = common.computation.hex()
        if key not in self._programs:
            computation = tff.framework.deserialize_computation(ray.get(common.computation))
            self._programs[key] = compile_for(self._streams.devices, computation)
        work, cohort = self._programs[key].stages[common.stage].clients, _Shipped(blocks)
        assert work
        known: dict[Any, Any] = dict(zip(work.shared, decode(common.shared), strict=True))
        known.update(zip(work.zero, decode(common.zero), strict=True))
        others = []
        for value, column in zip(work.own, common.columns, strict=True):
            known[value] = {} if column is None else Leaf(cohort, column)
            others += [known[value]] if column is None else []
        for block in blocks if others else []:
            for member, arrays in zip(block.members.tolist(), block.others, strict=True):
                for by_member, tensor in zip(others, decode(arrays), strict=True):
                    by_member[member] = tensor
        return Fold(work, known, len(cohort))
