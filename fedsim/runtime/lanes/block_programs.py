"""One block of clients as one compiled program: a client's function under `jax.vmap`."""

import functools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from fedsim.runtime.clients import CorpusCohort, Examples
from fedsim.runtime.compiler.plan import ClientPass, Plan
from fedsim.runtime.lanes import totals
from fedsim.runtime.lanes.device_data import DeviceData
from fedsim.runtime.lanes.machine import Jitted, Machine
from fedsim.runtime.lanes.padded import Array, ClientRows, Tensor, bounded, require
from fedsim.runtime.lanes.scheduling import Block, BlockKind, Padding
from fedsim.windows.out_of_memory import WouldNotFitError

# The last axis of `BlockInputs.lane_table`.
_IS_ACTIVE, _FIRST_ROW, _NUM_EXAMPLES, _CLIENT_NUMBER, _BATCH_SIZE = range(5)


class BlockInputs(NamedTuple):
    """What a block is given beside the shared values, in few arrays, since each is a transfer."""

    examples: list[Sequence[Array]]  # x and y for each `Examples`. They have no axis of lanes.
    lane_table: Array  # Integers of the shape [lanes, `Examples`, the five columns above].
    vectors: list[Array]  # [lanes, size] for each `Vectors`.


class BlockOutputs(NamedTuple):
    """What a block adds to each total, and what its clients keep for later rounds."""

    parts: list[totals.Part]
    kept: list[Array]  # Each has a row for each lane.


class _Compiled(NamedTuple):
    program: jax.stages.Compiled
    needed_bytes: int  # What XLA foresees for its arguments, temporaries and results.


class BlockPrograms:
    """Compiles a client pass for each shape of block, on first use."""

    def __init__(self, plan: Plan, step: ClientPass, machine: Machine):
        self._plan = plan
        self._step = step
        self._machine = machine
        self._jitted = functools.cache(self._jit)
        self._compiled: dict[Hashable, _Compiled] = {}

    def inputs(self, cohort: CorpusCohort, block: Block, data: DeviceData) -> BlockInputs:
        """Loads what the block's clients need, unless it is on the device already."""
        x_and_y_slots = [self._plan.slots[slot] for slot in self._plan.columns[:2]]
        examples = []
        columns = []
        vectors: list[Array] = []
        for part in cohort.describe(block.members):
            if isinstance(part, Examples):
                arrays, starts = data.load(part, x_and_y_slots)
                examples.append(arrays)
                is_active = np.ones_like(starts)
                columns.append([is_active, starts, part.counts, part.numbers, part.batches.sizes])
            else:
                vectors.append(_fill_idle_lanes(part.load(part.places), block.lanes))
        by_member = np.transpose(columns, (2, 0, 1)).astype(np.int64)
        lane_table = _fill_idle_lanes(by_member, block.lanes)
        lane_table[len(block.members) :, :, _IS_ACTIVE] = 0
        return BlockInputs(examples, lane_table, vectors)

    def trace(self, kind: BlockKind, shared: list[totals.Value], inputs: BlockInputs) -> None:
        """Traces the program without compiling it, which raises if lanes cannot run it."""
        self._jitted(kind).eval_shape(shared, inputs)

    def run(
        self,
        kind: BlockKind,
        shared: list[totals.Value],
        inputs: BlockInputs,
        device: jax.Device,
        free_bytes: int,
    ) -> BlockOutputs:
        """Runs a block, or raises `WouldNotFitError` if it needs more than `free_bytes`."""
        shapes = tuple(leaf.shape for leaf in jax.tree.leaves((shared, inputs)))
        key = (kind, device, shapes)
        if key not in self._compiled:
            self._compiled[key] = self._compile(kind, shared, inputs, device)
        program, needed_bytes = self._compiled[key]
        if needed_bytes > free_bytes:
            raise WouldNotFitError
        # JAX runs a program in the background, so a failure shows only once it is waited for.
        return jax.block_until_ready(program(shared, inputs))

    def _jit(self, kind: BlockKind) -> Jitted:
        return self._machine.jit(functools.partial(self._all_lanes, kind))

    def _compile(
        self, kind: BlockKind, shared: list[totals.Value], inputs: BlockInputs, device: jax.Device
    ) -> _Compiled:
        with jax.default_device(device):
            program = self._jitted(kind).lower(shared, inputs).compile()
        memory = program.memory_analysis()
        assert memory is not None
        # Examples that stay on the device are counted by `DeviceData`.
        transferred = [leaf for leaf in jax.tree.leaves(inputs) if isinstance(leaf, np.ndarray)]
        argument_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves((shared, transferred)))
        needed_bytes = argument_bytes + memory.temp_size_in_bytes + memory.output_size_in_bytes
        return _Compiled(program, needed_bytes)

    def _all_lanes(
        self, kind: BlockKind, shared: list[totals.Value], inputs: BlockInputs
    ) -> BlockOutputs:
        one_lane = functools.partial(self._one_lane, kind, shared, inputs.examples)
        parts, kept = jax.vmap(one_lane)(inputs.lane_table, inputs.vectors)
        return BlockOutputs([totals.part_of_block(part) for part in parts], kept)

    def _one_lane(
        self,
        kind: BlockKind,
        shared: list[totals.Value],
        examples: list[Sequence[Array]],
        lane_table: Array,
        vectors: list[Array],
    ) -> BlockOutputs:
        columns = []
        for padding, x_and_y, table_row in zip(kind, examples, lane_table, strict=True):
            columns += _client_data(padding, x_and_y, table_row)
        columns += [Tensor(vector) for vector in vectors]
        arguments = [totals.as_tensor(value) for value in shared]
        arguments += [columns[self._plan.columns.index(slot)] for slot in self._step.own]

        results = self._machine.interpret(self._step.function, arguments)

        num_totals = len(self._step.joined)
        is_active = lane_table[0, _IS_ACTIVE] > 0
        parts = [
            totals.part_of_lane(tensor, is_joined, is_active)
            for tensor, is_joined in zip(results[:num_totals], self._step.joined, strict=True)
        ]
        kept = results[num_totals:]
        require(not any(tensor.lengths for tensor in kept), "client state of no fixed size")
        return BlockOutputs(parts, [tensor.array for tensor in kept])


def _client_data(padding: Padding, x_and_y: Sequence[Array], table_row: Array) -> list[Tensor]:
    """Returns x, y, the client's number, its batch size and its window."""
    _, first_row, num_examples, _, batch_size = table_row.astype(np.int32)
    x, y = (ClientRows(array, first_row, num_examples, padding.examples) for array in x_and_y)
    if padding.split_batch:
        window = Tensor(np.array(padding.window, np.int32))
        batch = bounded(batch_size, np.array(padding.window + 1.0), np.array(padding.split_batch))
    else:
        batch = bounded(batch_size, np.array(1.0), np.array(padding.window))
        window = batch  # The same object, so that comparing the two gives a constant.
    return [x, y, Tensor(table_row[_CLIENT_NUMBER]), batch, window]


def _fill_idle_lanes(by_member: np.ndarray, lanes: int) -> np.ndarray:
    """Repeats the last client in the idle lanes, so that they do only what some client does."""
    if len(by_member) == lanes:
        return by_member
    return by_member.take(np.arange(lanes), axis=0, mode="clip")
