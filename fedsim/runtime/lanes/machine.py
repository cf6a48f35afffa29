"""The devices that lanes run on, and how programs are compiled for them."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, Protocol, TypeVar

import jax

from fedsim.runtime.lanes.interpreter import Interpreter
from fedsim.runtime.lanes.operations.matmul import MatmulPrecision

Job = TypeVar("Job")
Result = TypeVar("Result")

# XLA otherwise picks kernels by timing them, and adds floats in whatever order threads arrive.
# Untimed, it would take the first of its own kernels for a product. cuBLAS chooses by the shape.
_REPEATABLE_OPTIONS = {"xla_gpu_deterministic_ops": True, "xla_gpu_enable_triton_gemm": False}


class Jitted(Protocol):
    """What `jax.jit` returns. Its arguments and results are nests of arrays."""

    def __call__(self, *args: Any) -> Any: ...

    def eval_shape(self, *args: Any) -> Any: ...

    def lower(self, *args: Any) -> jax.stages.Lowered: ...


@dataclasses.dataclass(frozen=True)
class Settings:
    """The options of a run that lanes follow."""

    lanes: int | None = None  # The most at once on a device. None leaves it to `scheduling`.
    precision: str = "float32"
    memory_limit_mb: int | None = None
    repeatable: bool = True  # Only scripts/check_gpu turns it off, to measure what it costs.


class Machine:
    """Several devices of one kind, each with a thread that feeds it."""

    def __init__(self, devices: Sequence[jax.Device], settings: Settings):
        self.devices = list(devices)
        self.server = self.devices[0]  # It runs clients too.
        self.settings = settings
        self.on_gpu = self.server.platform == "gpu"
        self.interpret = Interpreter(MatmulPrecision(settings.precision, self.on_gpu))
        self.memory = _memory_of(self.server)  # The bytes that lanes may use on each device.
        if settings.memory_limit_mb:
            self.memory = min(self.memory, settings.memory_limit_mb << 20)
        self._threads = futures.ThreadPoolExecutor(len(self.devices), "fedsim")

    def close(self) -> None:
        """Ends the threads, without waiting for a block that is still running."""
        self._threads.shutdown(wait=False, cancel_futures=True)

    def jit(self, function: Callable[..., object]) -> Jitted:
        """Calls `jax.jit` with the options that make results repeat. A CPU needs none."""
        needs_options = self.on_gpu and self.settings.repeatable
        return jax.jit(function, compiler_options=_REPEATABLE_OPTIONS if needs_options else None)

    def on_each_device(
        self, run_job: Callable[[Job, jax.Device], Result], jobs: list[Job]
    ) -> list[Result]:
        """Gives each job a device and a thread, since a loop on a device can hold up its caller."""

        def run_in_thread(job: Job, device: jax.Device) -> Result:
            with jax.enable_x64(True):  # The setting is local to a thread.
                return run_job(job, device)

        if len(jobs) == 1:
            return [run_job(jobs[0], self.server)]
        return list(self._threads.map(run_in_thread, jobs, self.devices))


def _memory_of(device: jax.Device) -> int:
    if stats := device.memory_stats():
        return stats["bytes_limit"]
    # Linux ends a process that takes too much of the CPU's memory, so lanes leave it half.
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
