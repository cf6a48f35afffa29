"""One block of clients as one compiled program: a client's function under `jax.vmap`."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from fedsim.runtime.clients import CorpusCohort, Examples
from fedsim.runtime.compiler.plan import ClientPass, Plan
from fedsim.runtime.lanes import totals
from fedsim.runtime.lanes.corpora import Corpora
from fedsim.runtime.lanes.dealing import Block, Kind, Padding
from fedsim.runtime.lanes.machine import Device, Machine
from fedsim.runtime.lanes.operations.table import require
from fedsim.runtime.lanes.padded import ClientRows, Tensor, bounded
from fedsim.windows.out_of_memory import WouldNotFitError


class Inputs(NamedTuple):
    """What a block is given beside the shared values. It is few arrays, as each is a transfer."""

    examples: list[Sequence[Any]]  # x and y, for each `Examples`. They have no axis of lanes.
    places: Any  # [lanes, `Examples`, (is active, first row, rows, client number, batch size)]
    vectors: list[Any]  # [lanes, size] for each `Vectors`.


class Outputs(NamedTuple):
    parts: list[totals.Part]
    kept: list[Any]  # Each has a row for each lane.


class BlockPrograms:
    """Compiles a client pass for each shape of block, on first use."""

    def __init__(self, plan: Plan, work: ClientPass, machine: Machine):
        self._plan = plan
        self._work = work
        self._machine = machine
        self._jitted = functools.cache(lambda kind: machine.jit(functools.partial(self._all, kind)))
        self._compiled: dict[Any, tuple[Any, int]] = {}

    def inputs(self, cohort: CorpusCohort, block: Block, corpora: Corpora) -> Inputs:
        examples, places, vectors = [], [], []
        for part in cohort.describe(block.members):
            if isinstance(part, Examples):
                slots = [self._plan.slots[slot] for slot in self._plan.columns[:2]]
                arrays, starts = corpora.load(part, slots)
                examples.append(arrays)
                is_active = np.ones_like(starts)
                places.append([is_active, starts, part.counts, part.numbers, part.batches.sizes])
            else:
                vectors.append(_for_all_lanes(part.load(part.places), block.lanes))
        table = _for_all_lanes(np.transpose(places, (2, 0, 1)).astype(np.int64), block.lanes)
        table[len(block.members) :, :, 0] = 0
        return Inputs(examples, table, vectors)

    def shapes(self, kind: Kind, shared: list[Any], inputs: Inputs) -> Outputs:
        """Traces the program and runs nothing."""
        return self._jitted(kind).eval_shape(shared, inputs)

    def run(
        self, kind: Kind, shared: list[Any], inputs: Inputs, device: Device, room: int
    ) -> Outputs:
        """`room` is the memory that the program may take, besides the corpora on the device."""
        key = kind, device, tuple(leaf.shape for leaf in jax.tree.leaves((shared, inputs)))
        if key not in self._compiled:
            self._compiled[key] = self._compile(kind, shared, inputs, device)
        program, needed = self._compiled[key]
        if needed > room:
            raise WouldNotFitError
        return jax.block_until_ready(program(shared, inputs))  # A failure shows only by then.

    def _compile(self, kind: Kind, shared: list[Any], inputs: Inputs, device: Device) -> Any:
        """Returns the program, and the bytes that XLA foresees for it."""
        with jax.default_device(device):
            program = self._jitted(kind).lower(shared, inputs).compile()
        memory = program.memory_analysis()
        sent = [leaf for leaf in jax.tree.leaves(inputs) if isinstance(leaf, np.ndarray)]
        given = sum(leaf.nbytes for leaf in jax.tree.leaves((shared, sent)))
        return program, given + memory.temp_size_in_bytes + memory.output_size_in_bytes

    def _all(self, kind: Kind, shared: list[totals.Value], inputs: Inputs) -> Outputs:
        one = functools.partial(self._one, kind, shared, inputs.examples)
        parts, kept = jax.vmap(one)(inputs.places, inputs.vectors)
        return Outputs([totals.of_block(part) for part in parts], kept)

    def _one(
        self,
        kind: Kind,
        shared: list[totals.Value],
        examples: list[Sequence[jax.Array]],
        places: jax.Array,
        vectors: list[jax.Array],
    ) -> Outputs:
        columns = []
        for padding, arrays, place in zip(kind, examples, places, strict=True):
            columns += _client_data(padding, arrays, place)
        columns += map(Tensor, vectors)
        own = [columns[self._plan.columns.index(slot)] for slot in self._work.own]
        results = self._machine.interpret(
            self._work.function, [*map(totals.as_tensor, shared), *own]
        )
        is_active = places[0, 0] > 0
        pairs = zip(results, self._work.joined, strict=False)
        parts = [totals.of_lane(tensor, is_joined, is_active) for tensor, is_joined in pairs]
        kept = results[len(parts) :]
        require(not any(tensor.lengths for tensor in kept), "client state of no fixed size")
        return Outputs(parts, [tensor.array for tensor in kept])


def _client_data(padding: Padding, arrays: Sequence[jax.Array], place: jax.Array) -> list[Tensor]:
    """Returns x, y, the client's number, its batch size and its window."""
    _, start, count, _, batch_size = place.astype(np.int32)
    x, y = (ClientRows(array, start, count, padding.examples) for array in arrays)
    if padding.cut_batch:
        window = Tensor(np.array(padding.window, np.int32))
        batch = bounded(batch_size, np.array(padding.window + 1.0), np.array(padding.cut_batch))
    else:
        window = batch = bounded(batch_size, np.array(1.0), np.array(padding.window))
    return [x, y, Tensor(place[3]), batch, window]


def _for_all_lanes(array: np.ndarray, lanes: int) -> np.ndarray:
    """An idle lane repeats the last client, so that it does only what some client does."""
    return array if len(array) == lanes else array.take(np.arange(lanes), axis=0, mode="clip")
