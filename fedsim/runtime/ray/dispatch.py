"""One client pass over the cluster, until every block is done."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np
import ray
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.runtime.clients import plan_blocks
from fedsim.runtime.ray.messages import Block, Common, Reply, converted, decode, encode
from fedsim.runtime.ray.shards import shards
from fedsim.runtime.ray.workers import Crew, Worker
from fedsim.runtime.streams.client_pass import Fold, Leaf, Partial
from fedsim.runtime.streams.merging import MergeTree

# A worker has two messages at a time, one to work on and one on its way. That bounds its memory.
_BYTES_A_MESSAGE_A_STREAM = 32 << 20
_MESSAGES = 2
_MOST_LOSSES = 3  # Of a worker that held one block, before the block is blamed.
_MOST_MISFITS = 3  # Before any client has fitted. Each failure costs TensorFlow ten seconds.


class Spread:
    def __init__(self, crew: Crew, fold: Fold, computation: Any, stage: int):
        self._crew, self._fold, self._tree = crew, fold, MergeTree(fold.merge)
        self._undone = dict(enumerate(plan_blocks(fold.sizes)))
        self._losses: collections.Counter[int] = collections.Counter()
        self._shrunk: set[int] = set()
        self._misfits, self._some_fit = 0, False
        columns = [own.index if isinstance(own, Leaf) else None for own in fold.own]
        shared, zero = encode(fold.shared), encode(fold.zero.sums)
        self._common = ray.put(Common(computation, stage, shared, zero, columns))

    def run(self) -> Partial:
        while self._undone:
            self._deal(self._crew.ready())
        return self._tree.total(self._fold.zero)

    def _deal(self, workers: list[Worker]) -> None:
        """Gives each worker its shard of the blocks that are left, and takes what comes back."""
        numbers = list(self._undone)
        sizes = [int(self._fold.sizes[members].sum()) for members in self._undone.values()]
        queues = {
            worker: _messages([(numbers[i], sizes[i]) for i in shard], worker.streams)
            for worker, shard in zip(
                workers, shards(sizes, [w.streams for w in workers]), strict=True
            )
        }
        sent: dict[Any, tuple[Worker, list[int]]] = {}

        def send(worker: Worker) -> None:
            if worker in queues and (message := next(queues[worker], None)):
                blocks = [self._block(number) for number in message]
                sent[worker.actor.work.remote(self._common, blocks)] = worker, message

        for worker in workers * _MESSAGES:
            send(worker)
        too_large: list[int] = []
        while sent:
            [answer], _ = ray.wait(list(sent))
            worker, message = sent.pop(answer)
            reply = self._receive(answer, worker, message)
            if reply is None or reply.too_large is not None:
                queues.pop(worker, None)
                too_large += [reply.too_large] if reply and reply.too_large is not None else []
            send(worker)
            self._take(reply.parts if reply else {})
        for member in too_large:
            self._shrink(member)

    def _block(self, number: int) -> Block:
        fold, members = self._fold, self._undone[number]
        lists = [own for own in fold.own if not isinstance(own, Leaf)]
        others = [encode([own[m] for own in lists]) for m in members.tolist()] if lists else []
        return Block(
            number, members, [] if fold.cohort is None else fold.cohort.pack(members), others
        )

    def _receive(self, answer: Any, worker: Worker, message: list[int]) -> Reply | None:
        try:
            return ray.get(answer)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, tf.errors.OpError | InputError):
                raise error.cause from None  # As the local runtime would.
            if not isinstance(error.cause, ray.exceptions.RayError):
                raise
        except ray.exceptions.RayError:
            pass
        self._crew.lose(worker)
        self._losses.update(message)
        if max(self._losses.values()) > _MOST_LOSSES:
            raise InputError(
                "Ray workers keep dying on the same clients, most likely for lack of memory. "
                "Pass --resume with --memory_limit_mb, or with fewer --workers."
            )
        return None

    def _take(self, parts: dict[tuple[int, int], Partial]) -> None:
        for (start, length), part in parts.items():
            self._tree.put(start, length, converted(part, decode))
            for number in range(start, start + length):
                members, self._some_fit = self._undone.pop(number), True
                for member in sorted(self._shrunk.intersection(members.tolist())):
                    self._fold.cohort.settle(member, fitted=True)  # type: ignore[union-attr]

    def _shrink(self, member: int) -> None:
        cohort = self._fold.cohort
        assert cohort is not None
        if cohort.shrink(member):
            self._shrunk.add(member)
            return
        cohort.settle(member, fitted=False)
        self._misfits += 1
        if self._misfits >= _MOST_MISFITS and not self._some_fit:
            raise InputError(
                f"Out of memory: none of the first {self._misfits} clients fits on a Ray worker. "
                "Choose a smaller --model, lower --min_window or raise --memory_limit_mb."
            )
        number = next(number for number, members in self._undone.items() if member in members)
        self._undone[number] = np.setdiff1d(self._undone[number], member, assume_unique=True)
        if not len(self._undone[number]):
            del self._undone[number]
            self._tree.put(number, 1, self._fold.zero)


def _messages(blocks: list[tuple[int, int]], streams: int) -> Iterator[list[int]]:
    """Cuts (number, bytes) pairs into lists of numbers."""
    message, total = [], 0
    for number, size in blocks:
        message.append(number)
        total += size
        if total >= _BYTES_A_MESSAGE_A_STREAM * streams:
            yield message
            message, total = [], 0
    if message:
        yield message
