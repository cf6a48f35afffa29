"""Joins a running Ray cluster. It needs no TensorFlow.

fedsim never starts Ray: a head node asks the cloud's metadata addresses where it is, even with
usage reports off. A driver that only joins asks nothing.
"""

import contextlib
import importlib.util
import logging
import os
import re
import signal
import socket
import threading
from collections.abc import Iterator
from typing import Any

from fedsim.base.errors import InputError

_ADDRESS = re.compile(r"\[?(?P<host>[\w.:-]+?)\]?:(?P<port>\d{1,5})")
_SECONDS_TO_ANSWER = 5


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yields the `ray` module, connected to the cluster whose head is at HOST:PORT.

    This machine must be one of the cluster's nodes. A connection that exists is used and kept.
    """
    host, port = parse_address(address)
    if not importlib.util.find_spec("ray"):
        raise InputError("--ray_address needs Ray. Install it: pip install 'ray>=2.52'.")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")  # Else Ray prints a notice.
    if host in ("127.0.0.1", "::1", "localhost"):  # Else Ray swaps it for the outward address.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray

    if ray.is_initialized():
        yield ray
        return
    try:
        _join(ray, address, host, port)
        yield ray
    finally:
        ray.shutdown()


def parse_address(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if not match or int(match["port"]) > 65535:
        raise InputError(
            f'--ray_address must be the HOST:PORT that `ray start --head` printed, not "{address}".'
        )
    return match["host"], int(match["port"])


def _join(ray: Any, address: str, host: str, port: int) -> None:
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
