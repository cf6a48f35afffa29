"""Deals a cohort's clients into blocks, each of which is one call of a compiled program.

Compiling takes seconds, so sizes are rounded up to a few classes, and a run needs few programs.
"""

import math
from typing import NamedTuple

import numpy as np

from fedsim.runtime.clients import CorpusCohort, Examples
from fedsim.runtime.lanes.machine import Machine

# By default: the most lanes, and the most examples in all their windows. A device is full by then.
_ON_GPU = 1024, 16384
_ON_CPU = 32, 1024
_MOST_COPIED_BYTES = 2 << 30  # Each lane may have its own copy of what all are given.

_FEW_CLIENTS = 32  # For so few, another program costs more than the padding that it would save.


class Padding(NamedTuple):
    """What a program may assume about the `Examples` of each of its lanes."""

    examples: int  # The most that a client has.
    window: int  # The most in the model at once.
    cut_batch: int  # The most in a batch that is added up from windows of just that size, or 0.


Kind = tuple[Padding, ...]  # One for each `Examples` of a member.


class Block(NamedTuple):
    kind: Kind
    lanes: int
    members: np.ndarray  # The lanes beyond them idle.
    wanted: int  # The lanes that it would have if memory were no object.

    @property
    def name(self) -> str:
        """Names its kind, in what a run remembers about memory."""
        return str([list(padding) for padding in self.kind])


def deal(
    cohort: CorpusCohort, members: np.ndarray, machine: Machine, shared_bytes: int
) -> list[Block]:
    """A block lasts as long as its longest client, so clients of like size go together."""
    if not len(members):
        return []
    members = members[np.argsort(-cohort.sizes[members], kind="stable")]
    paddings = _paddings(cohort, members)
    blocks = []
    while len(members):
        is_alike = (paddings == paddings[0]).all(axis=(1, 2))
        kind = tuple(Padding(*padding) for padding in paddings[0].tolist())
        blocks += _blocks(cohort, kind, members[is_alike], machine, shared_bytes)
        members, paddings = members[~is_alike], paddings[~is_alike]
    return blocks


def alone(cohort: CorpusCohort, member: int) -> Block:
    """Returns the block of one client that needs the least memory: its window has no padding."""
    members = np.array([member])
    pairs = zip(_examples(cohort, members), _paddings(cohort, members)[0].tolist(), strict=True)
    kind = tuple(
        Padding(*padding)._replace(window=int(part.batches.windows[0])) for part, padding in pairs
    )
    return Block(kind, 1, members, 1)


def rounded_up(counts: np.ndarray | int, first: int, factor: int) -> np.ndarray:
    """Returns for each count the least of first, first * factor, first * factor^2... to hold it."""
    classes = first * factor ** np.arange(int(math.log(2**40 / first, factor)))
    return classes[np.searchsorted(classes, counts)]


def _examples(cohort: CorpusCohort, members: np.ndarray) -> list[Examples]:
    return [part for part in cohort.describe(members) if isinstance(part, Examples)]


def _paddings(cohort: CorpusCohort, members: np.ndarray) -> np.ndarray:
    """Returns [members, their `Examples`, the fields of `Padding`]."""
    narrowest = 8 if cohort.usual_size > _FEW_CLIENTS else 256
    paddings = []
    for part in _examples(cohort, members):
        sizes, windows, limits = part.batches
        largest = max(1, part.source.sizes.max())
        examples = np.minimum(rounded_up(part.counts, 1024, 8), largest)
        # A window is padded to its limit, or to a quarter of that, or a sixteenth, and so on.
        widest = np.minimum(limits, largest)
        quarterings = np.log2(np.maximum(widest / np.maximum(windows, narrowest), 1)) // 2
        window = np.ceil(widest / 4**quarterings).astype(int)
        cut_batch = np.where(windows < sizes, np.minimum(rounded_up(sizes, 1, 4), examples), 0)
        paddings.append([examples, window, cut_batch])
    return np.transpose(paddings, (2, 0, 1))


def _blocks(
    cohort: CorpusCohort, kind: Kind, members: np.ndarray, machine: Machine, shared_bytes: int
) -> list[Block]:
    most_lanes, most_examples = _ON_GPU if machine.on_gpu else _ON_CPU
    window = max(padding.window for padding in kind)
    fitting = min(most_lanes, most_examples // window, _MOST_COPIED_BYTES // max(1, shared_bytes))
    needed = min(cohort.usual_size, int(rounded_up(len(members), 1, 4)))
    by_default = max(1, min(fitting, math.ceil(needed / len(machine.devices))))
    wanted = min(machine.settings.lanes or by_default, needed)
    whole = Block(kind, wanted, members, wanted)
    lanes = cohort.crowding.limit(whole.name, wanted)
    starts = range(0, len(members), lanes)
    return [whole._replace(lanes=lanes, members=members[i : i + lanes]) for i in starts]
