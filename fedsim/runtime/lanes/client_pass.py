"""One pass over a cohort, block by block, and what happens when a block runs out of memory."""

import collections
import functools

import jax
import numpy as np

from fedsim.runtime.clients import CorpusCohort
from fedsim.runtime.compiler.plan import ClientPass, Plan
from fedsim.runtime.lanes import scheduling, totals
from fedsim.runtime.lanes.block_programs import BlockOutputs, BlockPrograms
from fedsim.runtime.lanes.device_data import DeviceData
from fedsim.runtime.lanes.machine import Machine
from fedsim.runtime.lanes.padded import Array
from fedsim.runtime.lanes.scheduling import Block
from fedsim.runtime.lanes.totals import Value
from fedsim.windows.out_of_memory import fit_alone, if_it_fits

ByMember = list[Array | None]  # What each member keeps. None for one that did not fit in memory.


class ClientPassProgram:
    """Runs one of a plan's client passes, and keeps its compiled programs from round to round."""

    def __init__(
        self, plan: Plan, step: ClientPass, machine: Machine, data: dict[jax.Device, DeviceData]
    ):
        self.step = step
        self.machine = machine
        self.data = data
        self.blocks = BlockPrograms(plan, step, machine)
        self.add_parts = machine.jit(totals.add_parts)
        self._empty_rows = functools.cache(totals.empty_rows)

    def run(self, shared: list[Value], cohort: CorpusCohort) -> list[Value | ByMember]:
        """Returns the totals, and then a list by member of each thing that clients keep."""
        return _PassOverCohort(self, shared, cohort).run()

    def trace(self, shared: list[Value], cohort: CorpusCohort) -> list[Value | ByMember]:
        """Traces the program of the cohort's first block. Returns stand-ins for the results."""
        blocks = self.schedule(shared, cohort, np.arange(len(cohort)))
        if blocks:
            inputs = self.blocks.inputs(cohort, blocks[0], self.data[self.machine.server])
            self.blocks.trace(blocks[0].kind, shared, inputs)
        nothing_kept: list[ByMember] = [[] for _ in self.step.kept]
        return [*self.initial_totals(shared, cohort), *nothing_kept]

    def schedule(
        self, shared: list[Value], cohort: CorpusCohort, members: np.ndarray
    ) -> list[Block]:
        """Groups these members of the cohort into blocks."""
        changing = jax.tree.leaves(shared[self.step.num_frozen :])
        shared_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in changing)
        return scheduling.make_blocks(cohort, members, self.machine, shared_bytes)

    def initial_totals(self, shared: list[Value], cohort: CorpusCohort) -> list[Value]:
        """Returns the totals of no clients, which the plan puts at the end of `shared`."""
        zeros = shared[len(shared) - len(self.step.totals) :]
        # A list of rows has the same capacity in every round, so the server is compiled once.
        capacity = int(scheduling.round_up(len(cohort), first=max(1, cohort.usual_size), factor=2))
        initial = []
        for zero, is_joined in zip(zeros, self.step.joined, strict=True):
            if is_joined:
                zero = self._empty_rows(zero.shape[1:], zero.dtype, capacity, self.machine.server)
            initial.append(zero)
        return initial


class _PassOverCohort:
    """The state of one pass. Blocks are added in the scheduled order, whichever device ran them."""

    def __init__(self, program: ClientPassProgram, shared: list[Value], cohort: CorpusCohort):
        self._program = program
        self._machine = program.machine
        self._cohort = cohort
        self._shared = shared
        self._shared_by_device = {self._machine.server: shared}
        self._totals = program.initial_totals(shared, cohort)
        self._kept: list[ByMember] = [[None] * len(cohort) for _ in program.step.kept]
        self._many_rows: dict[int, list[np.ndarray]] = collections.defaultdict(list)  # By total.
        self._wanted_lanes: dict[str, int] = {}  # The most for each kind of block, by its name.

    def run(self) -> list[Value | ByMember]:
        waiting = self._schedule(np.arange(len(self._cohort)))
        while waiting:
            waiting = self._run_next_blocks(waiting)
        self._record_lanes()
        for index, blocks in self._many_rows.items():
            rows = np.concatenate(blocks)
            self._totals[index] = jax.device_put(
                totals.Rows(rows, np.int32(len(rows))),  # type: ignore[arg-type]
                self._machine.server,
            )
        return [*self._totals, *self._kept]

    def _schedule(self, members: np.ndarray) -> list[Block]:
        blocks = self._program.schedule(self._shared, self._cohort, members)
        for block in blocks:
            so_far = self._wanted_lanes.get(block.name, 0)
            self._wanted_lanes[block.name] = max(block.wanted_lanes, so_far)
        return blocks

    def _run_next_blocks(self, waiting: list[Block]) -> list[Block]:
        """Runs a block on each device. Returns the blocks that are left."""
        started = waiting[: len(self._machine.devices)]
        results = self._machine.on_each_device(self._run_if_it_fits, started)
        for index, (block, outputs) in enumerate(zip(started, results, strict=True)):
            if outputs is None:
                return self._recover(block, later=waiting[index + 1 :])
            self._add(block, outputs)
        return waiting[len(started) :]

    def _recover(self, failed: Block, later: list[Block]) -> list[Block]:
        """Halves the lanes of a block that ran out of memory, and schedules all the rest anew."""
        remaining = [block.members for block in later]
        if failed.lanes > 1:
            self._cohort.lane_limits.shrink(failed.name, failed.lanes)
            remaining.insert(0, failed.members)
        else:
            self._retry_in_smaller_windows(failed)
        if not remaining:
            return []
        return self._schedule(np.concatenate(remaining))

    def _retry_in_smaller_windows(self, failed: Block) -> None:
        """Only a client that fails in a single lane has its window halved."""
        member = int(failed.members[0])

        def attempt() -> BlockOutputs:
            block = scheduling.single_client_block(self._cohort, member)
            return self._run_block(block, self._machine.server)

        outputs, _ = fit_alone(attempt, self._cohort, member)
        if outputs is not None:
            self._add(failed, outputs)

    def _run_if_it_fits(self, block: Block, device: jax.Device) -> BlockOutputs | None:
        return if_it_fits(lambda: self._run_block(block, device))

    def _run_block(self, block: Block, device: jax.Device) -> BlockOutputs:
        """Returns the parts of the totals on the server's device, and what is kept on the host."""
        if device not in self._shared_by_device:
            self._shared_by_device[device] = jax.device_put(self._shared, device)
        shared = self._shared_by_device[device]
        data = self._program.data[device]
        inputs = self._program.blocks.inputs(self._cohort, block, data)
        free_bytes = self._machine.memory - data.nbytes
        parts, kept = self._program.blocks.run(block.kind, shared, inputs, device, free_bytes)
        if device is not self._machine.server:
            parts = jax.device_put(parts, self._machine.server)
        return BlockOutputs(parts, jax.device_get(kept))

    def _add(self, block: Block, outputs: BlockOutputs) -> None:
        on_device: list[totals.Part | None] = list(outputs.parts)
        for index, part in enumerate(outputs.parts):
            if isinstance(part, totals.ManyRows):
                self._many_rows[index].append(part.to_numpy())
                on_device[index] = None
        self._totals = self._program.add_parts(self._totals, on_device)
        for by_member, by_lane in zip(self._kept, outputs.kept, strict=True):
            for lane, member in enumerate(block.members.tolist()):
                by_member[member] = by_lane[lane]

    def _record_lanes(self) -> None:
        """Reports how many lanes memory allowed, and counts the pass towards growing them back."""
        lane_limits = self._cohort.lane_limits
        wanted = self._wanted_lanes
        allowed = {name: lane_limits.limit(name, lanes) for name, lanes in wanted.items()}
        reduced = [lanes for name, lanes in allowed.items() if lanes < wanted[name]]
        self._cohort.min_lanes = min(reduced) if reduced else max(allowed.values(), default=0)
        for name, lanes in wanted.items():
            lane_limits.passed(name, lanes)
