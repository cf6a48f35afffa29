"""Puts clients' examples on a device: a whole split once if there is room, else block by block."""

import math
import weakref
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from fedsim.runtime.clients import Examples, ExampleSource
from fedsim.runtime.compiler.plan import Slot
from fedsim.runtime.lanes.padded import Array
from fedsim.runtime.lanes.scheduling import round_up
from fedsim.windows.out_of_memory import if_it_fits

_MAX_RESIDENT_BYTES = 4 << 30  # A split passes through the host's memory in one piece.
_MEMORY_DIVISOR = 4  # Splits may take a quarter of a device's memory.
_MIN_BLOCK_ROWS = 256


class LoadedExamples(NamedTuple):
    """The examples of several clients, one client after another."""

    arrays: Sequence[Array]  # x and y.
    starts: np.ndarray  # The first row of each client.


class DeviceData:
    """The splits that are on one device. Each stays for as long as its run holds it."""

    def __init__(self, device: jax.Device, memory: int):
        self._device = device
        self._max_bytes = min(memory // _MEMORY_DIVISOR, _MAX_RESIDENT_BYTES)
        # None marks a split that does not stay on the device.
        self._splits: weakref.WeakKeyDictionary[ExampleSource, LoadedExamples | None]
        self._splits = weakref.WeakKeyDictionary()

    @property
    def nbytes(self) -> int:
        """The device memory that the splits take."""
        resident = [split for split in self._splits.values() if split is not None]
        return sum(array.nbytes for split in resident for array in split.arrays)

    def load(self, examples: Examples, slots: Sequence[Slot]) -> LoadedExamples:
        """Returns arrays that hold a block's examples. `slots` describes x and y."""
        source = examples.source
        if source not in self._splits:
            self._splits[source] = self._load_split_if_it_fits(source, slots)
        split = self._splits[source]
        if split is None:
            return _load_block(examples)
        return LoadedExamples(split.arrays, split.starts[examples.places])

    def _load_split_if_it_fits(
        self, source: ExampleSource, slots: Sequence[Slot]
    ) -> LoadedExamples | None:
        num_examples = int(source.sizes.sum())
        split_bytes = num_examples * sum(map(_bytes_per_example, slots))
        if num_examples == 0 or self.nbytes + split_bytes > self._max_bytes:
            return None
        return if_it_fits(lambda: self._load_split(source))

    def _load_split(self, source: ExampleSource) -> LoadedExamples:
        all_clients = np.arange(len(source.sizes))
        arrays = jax.device_put(source.load(all_clients), self._device)
        starts = np.cumsum(source.sizes) - source.sizes
        return LoadedExamples(jax.block_until_ready(arrays), starts)


def _bytes_per_example(slot: Slot) -> int:
    return math.prod(size or 1 for size in slot.shape[1:]) * np.dtype(slot.dtype).itemsize


def _load_block(examples: Examples) -> LoadedExamples:
    """Loads only a block's examples, padded so that few shapes occur and need compiling."""
    x, y, *_ = examples.columns()
    assert x.bounds is not None
    num_rows = len(x.values)
    extra_rows = int(round_up(num_rows, first=_MIN_BLOCK_ROWS, factor=2)) - num_rows
    arrays = []
    for array in (x.values, y.values):
        other_axes = [(0, 0)] * (array.ndim - 1)
        arrays.append(np.pad(array, [(0, extra_rows), *other_axes]))
    return LoadedExamples(arrays, starts=x.bounds[:-1])
