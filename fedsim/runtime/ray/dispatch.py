"""One client pass over the cluster, until every block is done."""

import collections
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import ray
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.runtime.clients import plan_blocks
from fedsim.runtime.ray.messages import Block, PassInputs, Reply, decode_result, encode
from fedsim.runtime.ray.shards import shards
from fedsim.runtime.ray.workers import Worker, WorkerGroup
from fedsim.runtime.streams.client_pass import BoundPass, CohortColumn, PartialResult
from fedsim.runtime.streams.merging import MergeTree, Span

# A worker has two requests at a time, one to work on and one on its way. That bounds its memory.
_REQUESTS_IN_FLIGHT = 2
_REQUEST_BYTES_PER_STREAM = 32 << 20
# So many workers may die while they hold a block, before the block is blamed.
_MAX_WORKER_DEATHS = 3
# So many clients are tried before any has fitted. Each failure costs TensorFlow ten seconds.
_MAX_SKIPPED_AT_FIRST = 3


class _Request(NamedTuple):
    worker: Worker
    block_numbers: list[int]


class Dispatcher:
    """Sends the blocks of one pass to the workers, and merges what they return.

    A block is sent again if its worker is lost, or once one of its clients has been made smaller.

    Args:
      computation: The serialized computation, in Ray's object store.
      stage: The index of the pass's stage in that computation.
    """

    def __init__(
        self, workers: WorkerGroup, bound: BoundPass, computation: ray.ObjectRef, stage: int
    ):
        self._workers = workers
        self._bound = bound
        self._tree = MergeTree(bound.merge)
        self._pending = dict(enumerate(plan_blocks(bound.sizes)))  # Members, by block number.
        self._deaths_by_block: collections.Counter[int] = collections.Counter()
        self._shrunk_members: set[int] = set()
        self._num_skipped = 0
        self._some_client_fitted = False
        self._receiver = None if bound.cohort is None else bound.cohort.receiver
        inputs = PassInputs(
            computation,
            stage,
            shared=encode(bound.shared),
            zero=encode(bound.zero.sums),
            column_indices=[
                own.index if isinstance(own, CohortColumn) else None for own in bound.own
            ],
            has_receiver=self._receiver is not None,
        )
        self._inputs = ray.put(inputs)

    def run(self) -> PartialResult:
        """Returns the total of all the clients."""
        while self._pending:
            too_large = self._run_pending(self._workers.ready())
            for member in too_large:
                self._shrink_or_skip(member)
        return self._tree.total(self._bound.zero)

    def _run_pending(self, workers: list[Worker]) -> list[int]:
        """Gives each worker a shard of the pending blocks. Returns the members that did not fit."""
        queues = self._plan_requests(workers)
        in_flight: dict[ray.ObjectRef, _Request] = {}

        def send_next(worker: Worker) -> None:
            numbers = next(queues[worker], None) if worker in queues else None
            if numbers:
                blocks = [self._pack(number) for number in numbers]
                answer: ray.ObjectRef = worker.actor.run_blocks.remote(self._inputs, blocks)
                in_flight[answer] = _Request(worker, numbers)

        for _ in range(_REQUESTS_IN_FLIGHT):
            for worker in workers:
                send_next(worker)
        too_large = []
        while in_flight:
            [answer], _ = ray.wait(list(in_flight))
            request = in_flight.pop(answer)
            reply = self._receive(answer, request)
            if reply is None:
                queues.pop(request.worker, None)
                continue
            if reply.too_large is not None:
                queues.pop(request.worker, None)
                too_large.append(reply.too_large)
            send_next(request.worker)  # First, so that the worker does not wait for the merging.
            self._merge(reply)
        return too_large

    def _plan_requests(self, workers: list[Worker]) -> dict[Worker, Iterator[list[int]]]:
        """Returns, for each worker, the block numbers of each request that it is to get."""
        numbers = list(self._pending)
        sizes = [int(self._bound.sizes[members].sum()) for members in self._pending.values()]
        all_shards = shards(sizes, [worker.streams for worker in workers])
        queues = {}
        for worker, shard in zip(workers, all_shards, strict=True):
            size_by_number = {numbers[index]: sizes[index] for index in shard}
            queues[worker] = _cut_into_requests(size_by_number, worker.streams)
        return queues

    def _pack(self, number: int) -> Block:
        members = self._pending[number]
        cohort = self._bound.cohort
        columns = [] if cohort is None else cohort.pack(members)
        unpacked = [own for own in self._bound.own if not isinstance(own, CohortColumn)]
        others = []
        if unpacked:
            others = [encode([own[member] for own in unpacked]) for member in members.tolist()]
        return Block(number, members, columns, others)

    def _receive(self, answer: ray.ObjectRef, request: _Request) -> Reply | None:
        """Returns a worker's reply, or None if the worker has been lost."""
        try:
            return ray.get(answer)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, tf.errors.OpError | InputError):
                raise error.cause from None  # As the local runtime would.
            if not isinstance(error.cause, ray.exceptions.RayError):
                raise
        except ray.exceptions.RayError:
            pass
        self._workers.remove_lost(request.worker)
        self._deaths_by_block.update(request.block_numbers)
        if max(self._deaths_by_block.values()) > _MAX_WORKER_DEATHS:
            raise InputError(
                "Ray workers keep dying on the same clients, most likely for lack of memory. "
                "Pass --resume with --memory_limit_mb, or with fewer --workers."
            )
        return None

    def _merge(self, reply: Reply) -> None:
        """Adds a reply's sums to the total, and marks its blocks as done."""
        for members, rows in reply.received:
            assert self._receiver
            self._receiver(members, rows)
        for span, part in reply.parts.items():
            self._tree.put(span, decode_result(part))
            self._some_client_fitted = True
            for number in range(span.start, span.start + span.length):
                members = self._pending.pop(number)
                for member in sorted(self._shrunk_members.intersection(members.tolist())):
                    assert self._bound.cohort is not None
                    self._bound.cohort.settle(member, fitted=True)

    def _shrink_or_skip(self, member: int) -> None:
        cohort = self._bound.cohort
        assert cohort is not None
        if cohort.shrink(member):
            self._shrunk_members.add(member)
            return
        cohort.settle(member, fitted=False)
        self._num_skipped += 1
        if self._num_skipped >= _MAX_SKIPPED_AT_FIRST and not self._some_client_fitted:
            raise InputError(
                f"Out of memory: none of the first {self._num_skipped} clients fits on a Ray "
                "worker. Choose a smaller --model, lower --min_window or raise --memory_limit_mb."
            )
        self._remove_from_block(member)

    def _remove_from_block(self, member: int) -> None:
        number = next(number for number, members in self._pending.items() if member in members)
        members = self._pending[number]
        if len(members) > 1:
            self._pending[number] = members[members != member]
        else:
            del self._pending[number]
            self._tree.put(Span(number), self._bound.zero)


def _cut_into_requests(size_by_number: Mapping[int, int], streams: int) -> Iterator[list[int]]:
    """Yields lists of block numbers, each with enough bytes to keep so many streams busy."""
    numbers = []
    num_bytes = 0
    for number, size in size_by_number.items():
        numbers.append(number)
        num_bytes += size
        if num_bytes >= _REQUEST_BYTES_PER_STREAM * streams:
            yield numbers
            numbers = []
            num_bytes = 0
    if numbers:
        yield numbers
