"""The devices that lanes run on, and how programs are compiled for them."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, TypeVar

import jax

from fedsim.runtime.lanes.interpreter import Interpreter
from fedsim.runtime.lanes.operations.products import Products

Result = TypeVar("Result")
Device = Any  # One of `jax.devices()`.

# XLA otherwise picks kernels by timing them, and adds floats in whatever order threads arrive.
# Untimed, it would take the first of its own kernels for a product. cuBLAS chooses by the shape.
_REPEATABLE = {"xla_gpu_deterministic_ops": True, "xla_gpu_enable_triton_gemm": False}


@dataclasses.dataclass(frozen=True)
class Settings:
    lanes: int | None = None  # The most at once on a device. None leaves it to `dealing`.
    precision: str = "float32"
    memory_limit_mb: int | None = None
    repeatable: bool = True  # Only scripts/check_gpu turns it off, to measure what it costs.


class Machine:
    """The first device is also the server's."""

    def __init__(self, devices: Sequence[Device], settings: Settings):
        self.devices = list(devices)
        self.settings = settings
        self.on_gpu = self.devices[0].platform == "gpu"
        self.interpret = Interpreter(Products(settings.precision, self.on_gpu))
        self.memory = min(_memory_of(self.devices[0]), (settings.memory_limit_mb or 2**40) << 20)
        self._threads = futures.ThreadPoolExecutor(len(self.devices), "fedsim")

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def jit(self, function: Callable[..., Any]) -> Any:
        is_pinned = self.on_gpu and self.settings.repeatable  # A CPU always repeats.
        return jax.jit(function, compiler_options=_REPEATABLE if is_pinned else None)

    def on_each_device(
        self, work: Callable[[Any, Device], Result], jobs: list[Any]
    ) -> list[Result]:
        """Gives each job a device and a thread, since a loop on a device can hold up its caller."""

        def run(job: Any, device: Device) -> Result:
            with jax.enable_x64(True):
                return work(job, device)

        if len(jobs) == 1:
            return [work(jobs[0], self.devices[0])]
        return list(self._threads.map(run, jobs, self.devices))


def _memory_of(device: Device) -> int:
    """Linux ends a process that takes too much of the CPU's memory, so lanes leave it half."""
    if stats := device.memory_stats():
        return stats["bytes_limit"]
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
