"""One pass over a cohort, block by block, and what happens when a block runs out of memory."""

import functools
from typing import Any

import jax
import numpy as np

from fedsim.runtime.clients import CorpusCohort
from fedsim.runtime.compiler import plan
from fedsim.runtime.lanes import dealing, totals
from fedsim.runtime.lanes.blocks import BlockPrograms, Outputs
from fedsim.runtime.lanes.corpora import Corpora
from fedsim.runtime.lanes.dealing import Block
from fedsim.runtime.lanes.machine import Device, Machine
from fedsim.runtime.lanes.totals import Value
from fedsim.windows.out_of_memory import fit_alone, if_it_fits


class ClientPass:
    """The programs of one of a plan's client passes."""

    def __init__(
        self,
        whole: plan.Plan,
        work: plan.ClientPass,
        machine: Machine,
        corpora: dict[Device, Corpora],
    ):
        self.work = work
        self.machine = machine
        self.corpora = corpora
        self.blocks = BlockPrograms(whole, work, machine)
        self.add = machine.jit(totals.added)
        self._no_rows = functools.cache(totals.no_rows)

    def __call__(self, shared: list[Value], cohort: CorpusCohort) -> list[Any]:
        """Returns the totals, and then a list by member of each thing that clients keep."""
        return _Running(self, shared, cohort).finish()

    def shapes(self, shared: list[Any], cohort: CorpusCohort) -> list[Any]:
        """Traces the program of the cohort's first block. Returns the shapes of the results."""
        if blocks := self.deal(shared, cohort, np.arange(len(cohort))):
            inputs = self.blocks.inputs(cohort, blocks[0], self.corpora[self.machine.devices[0]])
            self.blocks.shapes(blocks[0].kind, shared, inputs)
        return [*self.zero(shared, cohort), *[[]] * len(self.work.kept)]

    def deal(self, shared: list[Any], cohort: CorpusCohort, members: np.ndarray) -> list[Block]:
        nbytes = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shared))
        return dealing.deal(cohort, members, self.machine, nbytes)

    def zero(self, shared: list[Any], cohort: CorpusCohort) -> list[Value]:
        """A list of rows has the same room in every round, so the server is compiled once."""
        room = int(dealing.rounded_up(len(cohort), max(1, cohort.usual_size), 2))
        zeros = shared[len(shared) - len(self.work.totals) :]
        return [
            self._no_rows(zero.shape[1:], zero.dtype, room, self.machine.devices[0])
            if is_joined
            else zero
            for zero, is_joined in zip(zeros, self.work.joined, strict=True)
        ]


class _Running:
    """Blocks are added in the order in which they were dealt, whichever device had them."""

    def __init__(self, programs: ClientPass, shared: list[Value], cohort: CorpusCohort):
        self._programs = programs
        self._machine = programs.machine
        self._cohort = cohort
        self._shared = shared
        self._copies = {self._machine.devices[0]: shared}
        self._totals = programs.zero(shared, cohort)
        self._kept: list[list[Any]] = [[None] * len(cohort) for _ in programs.work.kept]
        self._wanted: dict[str, int] = {}  # The most lanes that each kind of block would have.

    def finish(self) -> list[Any]:
        waiting = self._deal(np.arange(len(self._cohort)))
        while waiting:
            waiting = self._advance(waiting)
        crowding = self._cohort.crowding
        allowed = {name: crowding.limit(name, wanted) for name, wanted in self._wanted.items()}
        cut = [lanes for name, lanes in allowed.items() if lanes < self._wanted[name]]
        self._cohort.min_lanes = min(cut, default=max(allowed.values(), default=0))
        for name, wanted in self._wanted.items():
            crowding.passed(name, wanted)
        return [*self._totals, *self._kept]

    def _deal(self, members: np.ndarray) -> list[Block]:
        blocks = self._programs.deal(self._shared, self._cohort, members)
        for block in blocks:
            self._wanted[block.name] = max(block.wanted, self._wanted.get(block.name, 0))
        return blocks

    def _advance(self, waiting: list[Block]) -> list[Block]:
        """Runs a block on each device. Returns the blocks that are left."""
        started = waiting[: len(self._machine.devices)]
        results = self._machine.on_each_device(self._run_if_it_fits, started)
        for place, (block, outputs) in enumerate(zip(started, results, strict=True)):
            if outputs is None:
                return self._recover(block, waiting[place + 1 :])
            self._add(block, outputs)
        return waiting[len(started) :]

    def _recover(self, failed: Block, later: list[Block]) -> list[Block]:
        """Halves the lanes. Only a client that fails in a single lane has its window halved."""
        left = [block.members for block in later]
        if failed.lanes > 1:
            self._cohort.crowding.shrink(failed.name, failed.lanes)
            left.insert(0, failed.members)
        else:
            member = int(failed.members[0])

            def attempt() -> Outputs:
                return self._run(dealing.alone(self._cohort, member), self._machine.devices[0])

            if outputs := fit_alone(attempt, self._cohort, member)[0]:
                self._add(failed, outputs)
        return self._deal(np.concatenate(left)) if left else []

    def _run_if_it_fits(self, block: Block, device: Device) -> Outputs | None:
        return if_it_fits(lambda: self._run(block, device))

    def _run(self, block: Block, device: Device) -> Outputs:
        if device not in self._copies:
            self._copies[device] = jax.device_put(self._shared, device)
        corpora = self._programs.corpora[device]
        inputs = self._programs.blocks.inputs(self._cohort, block, corpora)
        room = self._machine.memory - corpora.nbytes
        parts, kept = self._programs.blocks.run(
            block.kind, self._copies[device], inputs, device, room
        )
        if device is not self._machine.devices[0]:
            parts = jax.device_put(parts, self._machine.devices[0])
        return Outputs(parts, jax.device_get(kept))

    def _add(self, block: Block, outputs: Outputs) -> None:
        self._totals = self._programs.add(self._totals, outputs.parts)
        for by_member, rows in zip(self._kept, outputs.kept, strict=True):
            for lane, member in enumerate(block.members.tolist()):
                by_member[member] = rows[lane]
