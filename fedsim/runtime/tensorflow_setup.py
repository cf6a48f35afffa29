"""Imports TensorFlow quietly, and sets its threads, devices and memory for a run.

TensorFlow reads its environment variables once, as it loads or starts. So in someone else's
program they are set only for that time. docs/reference/python.md lists what cannot be undone.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn

from fedsim.base import interpreter, tf_internals
from fedsim.base.errors import InputError
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.deferred_imports import deferred_imports
from fedsim.runtime.import_notices import notices_hidden

if TYPE_CHECKING:
    import tensorflow as tf

_log = logging.getLogger(__name__)

_DEFAULT_VARIABLES = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "1"}
_CPU_LIMIT_VARIABLE = "TF_CPU_BFC_MEM_LIMIT_IN_MB"

_limit_at_import_mb: int | None = None


def import_tensorflow(memory_limit_mb: int | None) -> None:
    """Imports TensorFlow and TFF, which fixes the memory limit.

    TensorFlow's runtime does not start, so the process may still fork.
    """
    global _limit_at_import_mb
    with contextlib.ExitStack() as stack:
        stack.enter_context(_environment(memory_limit_mb))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(_garbage_collection_paused())
        stack.enter_context(interpreter.random_state_restored())
        stack.enter_context(_root_logger_restored())
        stand_ins = deferred_imports() if interpreter.is_ours() else contextlib.nullcontext()
        with stand_ins, notices_hidden():
            import tensorflow  # noqa: F401
        import tensorflow_federated  # noqa: F401
    if memory_limit_mb:
        _limit_at_import_mb = memory_limit_mb
    atexit.unregister(_release_tff_context)
    atexit.register(_release_tff_context)


def load_tensorflow(config: MachineConfig) -> list[str]:
    """Starts TensorFlow with a run's settings. Returns the names of the devices to train on."""
    with _environment(config.memory_limit_mb):
        import_tensorflow(config.memory_limit_mb)
        return _start(config)


@contextlib.contextmanager
def tensorflow_loaded(config: MachineConfig) -> Iterator[list[str]]:
    """Does what `load_tensorflow` does, and after the block undoes the settings that it can."""
    # Processes that the block starts, such as stock TFF's worker, inherit the variables.
    with _environment(config.memory_limit_mb):
        import_tensorflow(config.memory_limit_mb)
        with _gpu_arithmetic_restored(), _root_logger_restored():
            yield _start(config)


def choose_gpus(
    config: MachineConfig, found: list[tf.config.PhysicalDevice]
) -> list[tf.config.PhysicalDevice]:
    """Returns the GPUs that TensorFlow may use, out of those that it has found."""
    if config.device == "gpu" and config.runtime != "ray" and not found:
        raise InputError(
            "--device=gpu, but TensorFlow sees no GPU. Install fedsim's gpu extra and check "
            "nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device=cpu."
        )
    if config.device == "cpu" or config.runtime == "tff":
        return []
    return found


@contextlib.contextmanager
def _environment(memory_limit_mb: int | None) -> Iterator[None]:
    """Sets the variables that TensorFlow reads as it loads and starts."""
    required = {}
    if memory_limit_mb:
        _check_limit_can_apply(memory_limit_mb)
        required = {
            "TF_CPU_ALLOCATOR_USE_BFC": "true",
            _CPU_LIMIT_VARIABLE: str(memory_limit_mb),
            "TF_ENABLE_ONEDNN_OPTS": "0",  # Its kernels abort when an allocation fails.
        }
    with interpreter.environment(required), interpreter.environment_defaults(_DEFAULT_VARIABLES):
        yield


def _check_limit_can_apply(memory_limit_mb: int) -> None:
    if "tensorflow" not in sys.modules or memory_limit_mb == _limit_at_import_mb:
        return
    if os.environ.get(_CPU_LIMIT_VARIABLE) != str(memory_limit_mb):
        raise InputError(
            "--memory_limit_mb must be set before TensorFlow is imported, and this process has "
            "imported it. Start the run in a new process."
        )


@contextlib.contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Spares Python's collector the million lasting objects of the first import."""
    if "tensorflow_federated" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if interpreter.is_ours():
            gc.freeze()  # A guest would keep its host's garbage alive too.
        gc.enable()


@contextlib.contextmanager
def _root_logger_restored() -> Iterator[None]:
    """Removes the handler that TFF's logging library, absl, gives to a root logger that has none.

    With that handler in place, a program's own call of `logging.basicConfig` would do nothing.
    """
    had_handlers = bool(logging.root.handlers)
    try:
        yield
    finally:
        if not had_handlers and not interpreter.is_ours():
            for handler in list(logging.root.handlers):
                if type(handler) is logging.StreamHandler:
                    logging.root.removeHandler(handler)


def _release_tff_context() -> None:
    """Drops TFF's default context, which prints a traceback if it outlives Python's modules."""
    import tensorflow_federated as tff

    class EndedContext(tff.framework.SyncContext):
        def invoke(self, comp: object, arg: object) -> NoReturn:
            raise RuntimeError("Python is exiting.")

    tff.framework.set_default_context(EndedContext())


@contextlib.contextmanager
def _gpu_arithmetic_restored() -> Iterator[None]:
    """Restores determinism and TF32. Under determinism, a program's unseeded draws would fail."""
    import tensorflow as tf

    was_deterministic = tf_internals.is_op_determinism_enabled()
    used_tf32 = tf.config.experimental.tensor_float_32_execution_enabled()
    try:
        yield
    finally:
        if not interpreter.is_ours():
            if not was_deterministic:
                tf_internals.disable_op_determinism()
            tf.config.experimental.enable_tensor_float_32_execution(used_tf32)


def _start(config: MachineConfig) -> list[str]:
    """Configures and starts TensorFlow's runtime. Returns the names of the devices to train on."""
    import tensorflow as tf

    gpus = choose_gpus(config, tf.config.list_physical_devices("GPU"))
    try:
        _configure(config, gpus)
    except RuntimeError:
        _warn_once_of_other_settings()
    variables = {}
    if gpus and config.memory_limit_mb:
        # A capped device cannot be told to grow, and would take all of its cap at once.
        variables["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"
    with interpreter.environment_defaults(variables):
        devices = tf.config.list_logical_devices("GPU") if gpus else []
        if not devices:  # There are no GPUs, or the program has hidden them.
            devices = tf.config.list_logical_devices("CPU")
    return [device.name for device in devices]


@functools.cache
def _warn_once_of_other_settings() -> None:
    _log.warning(
        "TensorFlow was started with other settings before fedsim used it, so runs in this process "
        "may be slower and round differently than in a new one."
    )


def _configure(config: MachineConfig, gpus: list[tf.config.PhysicalDevice]) -> None:
    """Raises RuntimeError if TensorFlow has started with other settings."""
    import tensorflow as tf

    if gpus:  # First, because these two still apply if TensorFlow has started.
        tf.config.experimental.enable_op_determinism()
        tf.config.experimental.enable_tensor_float_32_execution(False)
    # Clients are the unit of parallelism. One thread an operation also fixes the order of sums.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.set_visible_devices(gpus, "GPU")
    for gpu in gpus:
        if config.memory_limit_mb:
            capped = tf.config.LogicalDeviceConfiguration(config.memory_limit_mb)
            tf.config.set_logical_device_configuration(gpu, [capped])
        else:
            tf.config.experimental.set_memory_growth(gpu, True)
