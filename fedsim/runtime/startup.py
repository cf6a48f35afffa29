"""Opens the runtime that a run or a TFF program asks for."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

from fedsim.base.errors import InputError
from fedsim.runtime import cluster
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.lanes import devices as lane_devices
from fedsim.runtime.tensorflow_setup import load_tensorflow

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def open_runtime(config: MachineConfig) -> Iterator[Any]:
    """Makes the configured runtime this thread's TFF context, and yields it."""
    with contextlib.ExitStack() as stack:
        if config.ray_address:  # First, so that the workers start while TensorFlow loads here.
            stack.enter_context(cluster.connected(config.ray_address))
            from fedsim.runtime.ray.workers import Crew

            crew = stack.enter_context(contextlib.closing(Crew(config)))
        for_lanes = lane_devices.choose(config)
        devices = load_tensorflow(_beside_lanes(config) if for_lanes else config)
        import tensorflow_federated as tff

        from fedsim.runtime import stock
        from fedsim.runtime.streams import context

        if config.runtime == "tff":
            runtime: Any = stock.StockContext()
        elif config.runtime == "ray":
            from fedsim.runtime.ray.context import RayContext

            runtime = RayContext(crew, devices)
        elif for_lanes:
            from fedsim.runtime.lanes.context import LanesContext

            runtime = LanesContext(config, for_lanes, devices)
        else:
            if config.execution == "auto" and "GPU" in devices[0]:
                _log.warning(
                    "Running by TensorFlow's placement, which is slower, because JAX sees no GPU. "
                    "fedsim's gpu extra installs what it needs."
                )
            runtime = context.LocalContext(config.workers, devices, return_tensors=True)
        stack.enter_context(contextlib.closing(runtime))
        stack.enter_context(tff.framework.get_context_stack().install(runtime))
        yield runtime


def _beside_lanes(config: MachineConfig) -> MachineConfig:
    """TensorFlow gets the GPUs only if it may have to run what lanes cannot."""
    if config.flag_for_lanes:
        return MachineConfig(device="cpu")
    return MachineConfig(memory_limit_mb=config.memory_limit_mb)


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
