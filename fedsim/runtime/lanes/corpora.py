"""Puts clients' examples on a device: a whole split once if there is room, else block by block."""

import math
import weakref
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from fedsim.runtime.clients import Examples, ExampleSource
from fedsim.runtime.compiler.plan import Slot
from fedsim.runtime.lanes.dealing import rounded_up
from fedsim.runtime.lanes.machine import Device
from fedsim.windows.out_of_memory import if_it_fits

_MOST_RESIDENT_BYTES = 4 << 30  # They pass through the host's memory in one piece.
_RESIDENT_SHARE = 4  # Of a device's memory, a quarter.


class Loaded(NamedTuple):
    arrays: Sequence[jax.Array | np.ndarray]  # x and y.
    starts: np.ndarray  # The first row of each client.


class Corpora:
    """The splits that are on one device. Each stays for as long as its run holds it."""

    def __init__(self, device: Device, memory: int):
        self._device = device
        self._room = min(memory // _RESIDENT_SHARE, _MOST_RESIDENT_BYTES)
        self._splits: weakref.WeakKeyDictionary[ExampleSource, Loaded | None]
        self._splits = weakref.WeakKeyDictionary()

    @property
    def nbytes(self) -> int:
        return sum(a.nbytes for split in self._splits.values() if split for a in split.arrays)

    def load(self, examples: Examples, slots: Sequence[Slot]) -> Loaded:
        source = examples.source
        if source not in self._splits:
            row_bytes = sum(map(_bytes_of_a_row, slots))
            has_room = self.nbytes + int(source.sizes.sum()) * row_bytes <= self._room
            self._splits[source] = if_it_fits(lambda: self._whole(source)) if has_room else None
        if split := self._splits[source]:
            return split._replace(starts=split.starts[examples.places])
        return _of_block(examples)

    def _whole(self, source: ExampleSource) -> Loaded | None:
        if not source.sizes.any():
            return None
        arrays = jax.device_put(source.load(np.arange(len(source.sizes))), self._device)
        return Loaded(jax.block_until_ready(arrays), np.cumsum(source.sizes) - source.sizes)


def _bytes_of_a_row(slot: Slot) -> int:
    return math.prod(size or 1 for size in slot.shape[1:]) * np.dtype(slot.dtype).itemsize


def _of_block(examples: Examples) -> Loaded:
    x, y, *_ = examples.columns()
    assert x.bounds is not None
    missing = int(rounded_up(len(x.values), 256, 2)) - len(x.values)  # So that few shapes occur.
    arrays = [np.pad(c.values, [(0, missing)] + [(0, 0)] * (c.values.ndim - 1)) for c in (x, y)]
    return Loaded(arrays, x.bounds[:-1])
