"""Groups a cohort's clients into blocks, each of which is one call of a compiled program.

Compiling takes seconds, so sizes are rounded up to a few classes, and a run needs few programs.
"""

import math
from typing import NamedTuple

import numpy as np

from fedsim.runtime.clients import CorpusCohort, Examples
from fedsim.runtime.lanes.machine import Machine


class _Capacity(NamedTuple):
    """The default limits of a block, at which a device is fully busy."""

    lanes: int
    examples: int  # In the windows of all lanes together.


_GPU_CAPACITY = _Capacity(lanes=1024, examples=16384)
_CPU_CAPACITY = _Capacity(lanes=32, examples=1024)
_MAX_COPIED_BYTES = 2 << 30  # Each lane may have its own copy of the shared values.

_MIN_PADDED_EXAMPLES = 1024
_MIN_PADDED_WINDOW = 8
# In a small cohort, another program costs more than the padding that it would save.
_SMALL_COHORT = 32
_MIN_PADDED_WINDOW_IN_SMALL_COHORT = 256
_LARGEST_SIZE_CLASS = 2**40


class Padding(NamedTuple):
    """What a program may assume about the `Examples` of each of its lanes."""

    examples: int  # The most that a client has.
    window: int  # The most that are in the model at once.
    split_batch: int  # The largest batch, if batches are split into full windows. Otherwise 0.


BlockKind = tuple[Padding, ...]  # One for each `Examples` of a member.


class Block(NamedTuple):
    """Members of a cohort that run at once, each in a lane."""

    kind: BlockKind
    lanes: int
    members: np.ndarray  # If there are more lanes than members, the last lanes are idle.
    wanted_lanes: int  # How many lanes it would have with unlimited memory.

    @property
    def name(self) -> str:
        """The name of its kind, under which checkpoints store how many lanes fit in memory."""
        return str([list(padding) for padding in self.kind])


def make_blocks(
    cohort: CorpusCohort, members: np.ndarray, machine: Machine, shared_bytes: int
) -> list[Block]:
    """Groups clients of similar size, since a block lasts as long as its longest client."""
    if not len(members):
        return []
    largest_first = np.argsort(-cohort.sizes[members], kind="stable")
    members = members[largest_first]
    paddings = _paddings(cohort, members)
    blocks = []
    while len(members):
        kind = _as_kind(paddings[0])
        has_kind = (paddings == paddings[0]).all(axis=(1, 2))
        blocks += _blocks_of_kind(cohort, kind, members[has_kind], machine, shared_bytes)
        members = members[~has_kind]
        paddings = paddings[~has_kind]
    return blocks


def single_client_block(cohort: CorpusCohort, member: int) -> Block:
    """Returns the block of one client that needs the least memory: its window has no padding."""
    members = np.array([member])
    usual_kind = _as_kind(_paddings(cohort, members)[0])
    kind = tuple(
        padding._replace(window=int(examples.batches.windows[0]))
        for padding, examples in zip(usual_kind, _examples_of(cohort, members), strict=True)
    )
    return Block(kind, lanes=1, members=members, wanted_lanes=1)


def round_up(counts: np.ndarray | int, first: int, factor: int) -> np.ndarray:
    """Returns for each count the least of first, first * factor, first * factor^2... to hold it."""
    num_classes = int(math.log(_LARGEST_SIZE_CLASS / first, factor))
    classes = first * factor ** np.arange(num_classes)
    return classes[np.searchsorted(classes, counts)]


def _examples_of(cohort: CorpusCohort, members: np.ndarray) -> list[Examples]:
    return [part for part in cohort.describe(members) if isinstance(part, Examples)]


def _as_kind(paddings: np.ndarray) -> BlockKind:
    return tuple(Padding(*fields) for fields in paddings.tolist())


def _paddings(cohort: CorpusCohort, members: np.ndarray) -> np.ndarray:
    """Returns an array of the shape [members, their `Examples`, the fields of `Padding`]."""
    is_small = cohort.usual_size <= _SMALL_COHORT
    min_window = _MIN_PADDED_WINDOW_IN_SMALL_COHORT if is_small else _MIN_PADDED_WINDOW
    fields = [_padding_fields(examples, min_window) for examples in _examples_of(cohort, members)]
    return np.transpose(fields, (2, 0, 1))


def _padding_fields(examples: Examples, min_window: int) -> list[np.ndarray]:
    """Returns each field of `Padding`, for all the members."""
    batch_sizes, windows, window_limits = examples.batches
    largest_client = max(1, examples.source.sizes.max())
    padded_examples = round_up(examples.counts, first=_MIN_PADDED_EXAMPLES, factor=8)
    padded_examples = np.minimum(padded_examples, largest_client)

    # A window is padded to its limit, or to a quarter of that, or a sixteenth, and so on.
    widest = np.minimum(window_limits, largest_client)
    excess = np.maximum(widest / np.maximum(windows, min_window), 1)
    quarterings = np.log2(excess) // 2
    padded_windows = np.ceil(widest / 4**quarterings).astype(int)

    padded_batches = np.minimum(round_up(batch_sizes, first=1, factor=4), padded_examples)
    split_batches = np.where(windows < batch_sizes, padded_batches, 0)
    return [padded_examples, padded_windows, split_batches]


def _blocks_of_kind(
    cohort: CorpusCohort, kind: BlockKind, members: np.ndarray, machine: Machine, shared_bytes: int
) -> list[Block]:
    useful_lanes = min(cohort.usual_size, int(round_up(len(members), first=1, factor=4)))
    max_lanes = machine.settings.lanes or _default_lanes(kind, useful_lanes, machine, shared_bytes)
    wanted_lanes = min(max_lanes, useful_lanes)
    name = Block(kind, wanted_lanes, members, wanted_lanes).name
    lanes = cohort.lane_limits.limit(name, wanted_lanes)
    starts = range(0, len(members), lanes)
    return [Block(kind, lanes, members[start : start + lanes], wanted_lanes) for start in starts]


def _default_lanes(kind: BlockKind, useful_lanes: int, machine: Machine, shared_bytes: int) -> int:
    """Returns enough lanes to fill a device, but few enough that every device gets a block."""
    capacity = _GPU_CAPACITY if machine.on_gpu else _CPU_CAPACITY
    window = max(padding.window for padding in kind)
    lanes = min(
        capacity.lanes,
        capacity.examples // window,
        _MAX_COPIED_BYTES // max(1, shared_bytes),
        math.ceil(useful_lanes / len(machine.devices)),
    )
    return max(1, lanes)
