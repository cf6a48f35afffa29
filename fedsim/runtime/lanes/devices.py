"""Decides whether a run uses lanes, and on which of JAX's devices."""

import importlib.util
import logging
import os
from typing import Any

from fedsim.base import folders
from fedsim.base.errors import InputError
from fedsim.runtime.config import MachineConfig


def choose(config: MachineConfig) -> list[Any]:
    """Returns no devices if the run is for streams. JAX is slow to import, so it then seldom is."""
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


def _gpus() -> list[Any]:
    if not importlib.util.find_spec("jax_plugins"):  # Without a plugin, JAX has only the CPU.
        return []
    try:
        gpus = _devices("gpu")
    except RuntimeError:
        return []
    import jax

    if not jax.config.values["jax_compilation_cache_dir"]:  # So a grid compiles each program once.
        jax.config.update("jax_compilation_cache_dir", str(folders.cache() / "programs"))
    return gpus


def _devices(platform: str) -> list[Any]:
    # JAX would take most of a GPU at once, and leave none to TensorFlow or to a grid's other runs.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # Or JAX sets it, and TensorFlow is loud.
    import jax

    # Where its plugin finds no GPU, it logs a traceback. That is no error here.
    log = logging.getLogger("jax._src.xla_bridge")
    was_disabled, log.disabled = log.disabled, True
    try:
        return jax.devices(platform)
    finally:
        log.disabled = was_disabled
