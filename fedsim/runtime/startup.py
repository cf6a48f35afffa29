"""Opens the runtime that a run, or a user's own TFF program, asks for.

Each runtime is imported only once it is chosen, and after TensorFlow has been set up.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fedsim.base.errors import InputError
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.lanes import devices as lane_devices
from fedsim.runtime.ray import cluster
from fedsim.runtime.tensorflow_setup import load_tensorflow, tensorflow_loaded

if TYPE_CHECKING:
    from fedsim.runtime.interface import Runtime

_log = logging.getLogger(__name__)


def use_runtime(*, workers: int | None = None, default_num_clients: int = 0) -> None:
    """Makes fedsim's runtime execute this thread's TFF computations from now on.

    Args:
      workers: Clients that run at once; by default one a core.
      default_num_clients: The number of clients in a call that has no argument at the clients.
    """
    config = MachineConfig(workers=workers)
    if not isinstance(default_num_clients, int) or default_num_clients < 0:
        raise InputError(f"default_num_clients must be 0 or more, not {default_num_clients!r}.")
    devices = load_tensorflow(config)
    import tensorflow_federated as tff

    from fedsim.runtime.streams.context import LocalContext

    context = LocalContext(config.workers, devices, default_num_clients=default_num_clients)
    tff.framework.set_default_context(context)


@contextlib.contextmanager
def open_runtime(config: MachineConfig) -> Iterator[Runtime]:
    """Makes the configured runtime this thread's TFF context, and yields it."""
    with contextlib.ExitStack() as stack:
        if config.runtime == "ray":
            runtime = _open_ray(config, stack)
        elif config.runtime == "tff":
            runtime = _open_stock_tff(config, stack)
        else:
            runtime = _open_local(config, stack)
        import tensorflow_federated as tff

        stack.enter_context(contextlib.closing(runtime))
        stack.enter_context(tff.framework.get_context_stack().install(runtime))
        yield runtime


def _open_local(config: MachineConfig, stack: contextlib.ExitStack) -> Runtime:
    if jax_devices := lane_devices.choose(config):
        devices = stack.enter_context(tensorflow_loaded(_tensorflow_beside_lanes(config)))
        from fedsim.runtime.lanes.context import LanesContext

        return LanesContext(config, jax_devices, devices)

    devices = stack.enter_context(tensorflow_loaded(config))
    from fedsim.runtime.streams.context import LocalContext

    if config.execution == "auto" and "GPU" in devices[0]:
        _log.warning(
            "Running by TensorFlow's placement, which is slower, because JAX sees no GPU. "
            "fedsim's gpu extra installs what it needs."
        )
    return LocalContext(config.workers, devices, return_tensors=True)


def _tensorflow_beside_lanes(config: MachineConfig) -> MachineConfig:
    """Returns TensorFlow's settings. It gets the GPUs only if it may run what lanes cannot."""
    if config.flag_for_lanes:
        return MachineConfig(device="cpu")
    return MachineConfig(memory_limit_mb=config.memory_limit_mb)


def _open_ray(config: MachineConfig, stack: contextlib.ExitStack) -> Runtime:
    assert config.ray_address is not None
    stack.enter_context(cluster.connected(config.ray_address))
    from fedsim.runtime.ray.workers import WorkerGroup

    # The workers come first, so that they start while TensorFlow loads here.
    workers = stack.enter_context(contextlib.closing(WorkerGroup(config)))
    devices = stack.enter_context(tensorflow_loaded(config))
    from fedsim.runtime.ray.context import RayContext

    return RayContext(workers, devices)


def _open_stock_tff(config: MachineConfig, stack: contextlib.ExitStack) -> Runtime:
    stack.enter_context(tensorflow_loaded(config))
    from fedsim.runtime.stock import StockContext

    return StockContext()
