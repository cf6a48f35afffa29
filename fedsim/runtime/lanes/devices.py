"""Decides whether a run uses lanes, and on which of JAX's devices.

JAX is slow to import, so it is imported only once a run may really use it.
"""

import contextlib
import importlib.util
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fedsim.base import interpreter
from fedsim.base.errors import InputError
from fedsim.base.files import cache_folder
from fedsim.runtime.config import MachineConfig

if TYPE_CHECKING:
    import jax

# JAX reads these when it is imported, and when it first looks for devices.
_STARTUP_ENVIRONMENT = {
    # JAX would take most of a GPU at once, and leave none to TensorFlow or to a grid's other runs.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    # JAX would set it to 1 and leave it so, which makes TensorFlow loud.
    "TF_CPP_MIN_LOG_LEVEL": "3",
}
_CACHE_OPTION = "jax_compilation_cache_dir"


def choose(config: MachineConfig) -> "list[jax.Device]":
    """Returns the devices to run lanes on, or none if the run is for streams."""
    if config.runtime != "local" or config.execution == "streams":
        return []
    gpus = [] if config.device == "cpu" else _gpus()
    if gpus or not config.flag_for_lanes:
        return gpus
    if config.device == "gpu":
        raise InputError(
            "--device=gpu, but JAX sees no GPU. Install fedsim's gpu extra and check nvidia-smi "
            "and CUDA_VISIBLE_DEVICES, or use --device=cpu."
        )
    return _devices("cpu")


@contextlib.contextmanager
def programs_cached_on_disk() -> Iterator[None]:
    """Keeps compiled programs in fedsim's cache, so that a grid compiles each of them once.

    If the user has given JAX a cache of their own, that one is used.
    """
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    previous = jax.config.values[_CACHE_OPTION]
    if previous:
        yield
        return
    jax.config.update(_CACHE_OPTION, str(cache_folder() / "programs"))
    try:
        yield
    finally:
        jax.config.update(_CACHE_OPTION, previous)
        compilation_cache.reset_cache()  # JAX would go on using the folder that it has opened.


def _gpus() -> "list[jax.Device]":
    if not importlib.util.find_spec("jax_plugins"):  # Without a plugin, JAX has only the CPU.
        return []
    try:
        return _devices("gpu")
    except RuntimeError:
        return []


def _devices(platform: str) -> "list[jax.Device]":
    with interpreter.environment_defaults(_STARTUP_ENVIRONMENT), _plugin_errors_hidden():
        import jax

        return jax.devices(platform)


@contextlib.contextmanager
def _plugin_errors_hidden() -> Iterator[None]:
    """Where its plugin finds no GPU, JAX logs a traceback, though that is no error here."""
    log = logging.getLogger("jax._src.xla_bridge")
    was_disabled = log.disabled
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = was_disabled
