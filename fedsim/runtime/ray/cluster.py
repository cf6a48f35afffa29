"""Joins a running Ray cluster. It needs no TensorFlow.

fedsim never starts Ray: a head node asks the cloud's metadata addresses where it is, even with
usage reports off. A driver that only joins asks nothing.
"""

import contextlib
import importlib.util
import logging
import signal
import socket
import threading
import types
from collections.abc import Iterator

from fedsim.base import interpreter
from fedsim.base.errors import InputError
from fedsim.runtime.config import parse_ray_address

_SECONDS_TO_ANSWER = 5
_LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")


@contextlib.contextmanager
def connected(address: str) -> Iterator[types.ModuleType]:
    """Yields the `ray` module, connected to the cluster whose head is at HOST:PORT.

    This machine must be one of the cluster's nodes. A connection that exists is used and kept.
    """
    host, port = parse_ray_address(address)
    if not importlib.util.find_spec("ray"):
        raise InputError("--ray_address needs Ray. Install it: pip install 'ray>=2.52'.")
    defaults = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}  # Without it, Ray prints a notice.
    if host in _LOOPBACK_HOSTS:  # Ray would swap the host for this machine's outward address.
        defaults["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with contextlib.ExitStack() as stack:
        stack.enter_context(interpreter.environment({"RAY_USAGE_STATS_ENABLED": "0"}))
        stack.enter_context(interpreter.environment_defaults(defaults))
        import ray

        if not ray.is_initialized():
            ray_log = logging.getLogger("ray")
            stack.callback(ray_log.setLevel, ray_log.level)  # Joining changes the level.
            stack.callback(ray.shutdown)
            _join(address, host, port)
        yield ray


def _join(address: str, host: str, port: int) -> None:
    import ray

    on_termination = signal.getsignal(signal.SIGTERM)
    try:
        # Ray itself would keep trying for many minutes.
        socket.create_connection((host, port), _SECONDS_TO_ANSWER).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except ray.exceptions.AuthenticationError as error:  # Its text says where the token goes.
        raise InputError(f"--ray_address: cannot authenticate at {address}. {error}") from error
    except (OSError, RuntimeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0] or "this machine is not one of its nodes"
        raise InputError(
            f"--ray_address: cannot join a Ray cluster at {address}: {cause}. Check the address, "
            "and run fedsim on a machine where `ray start` has run."
        ) from error
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_termination)  # Ray's would exit without saving.
