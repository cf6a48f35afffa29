"""The one line that moves a TFF program onto fedsim's runtime."""

from fedsim.base.errors import InputError
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import load_tensorflow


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
