"""Loads TensorFlow for a run: quietly, with its threads, devices and memory set."""

import atexit
import contextlib
import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from fedsim.base.errors import InputError
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.deferring import deferred_imports
from fedsim.runtime.import_notices import notices_hidden

_log = logging.getLogger(__name__)
_CPU_LIMIT = "TF_CPU_BFC_MEM_LIMIT_IN_MB"


def import_tensorflow(limit: int | None) -> None:
    """Fixes the memory limit. TensorFlow's runtime does not start, so the process may yet fork."""
    if "tensorflow" in sys.modules and limit and os.environ.get(_CPU_LIMIT) != str(limit):
        raise InputError(
            "--memory_limit_mb must be set before TensorFlow is imported, and this process has "
            "imported it. Start the run in a new process."
        )
    if limit:
        os.environ.update({"TF_CPU_ALLOCATOR_USE_BFC": "true", _CPU_LIMIT: str(limit)})
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # Its kernels abort when an allocation fails.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    with warnings.catch_warnings(), _uncollected():
        warnings.simplefilter("ignore")
        with deferred_imports(), notices_hidden():
            import tensorflow  # noqa: F401
        import tensorflow_federated  # noqa: F401
    atexit.unregister(_release_tff)
    atexit.register(_release_tff)


def load_tensorflow(config: MachineConfig) -> list[str]:
    """Returns the names of the devices to train on."""
    import_tensorflow(config.memory_limit_mb)
    import tensorflow as tf

    gpus = choose_gpus(config, tf.config.list_physical_devices("GPU"))
    try:
        _configure(config, gpus)
    except RuntimeError:
        _log.warning(
            "TensorFlow was started with other settings before this run, so it may be slower and "
            "round differently than in a new process."
        )
    usable = gpus and tf.config.list_logical_devices("GPU")  # A program may have hidden them.
    return [device.name for device in usable or tf.config.list_logical_devices("CPU")]


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """Spares Python's collector the million lasting objects of the first import."""
    if "tensorflow_federated" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _release_tff() -> None:
    """Left until Python has dismantled its modules, TFF's default context prints a traceback."""
    import tensorflow_federated as tff

    class Ended(tff.framework.SyncContext):
        def invoke(self, comp: Any, arg: Any) -> Any:
            raise RuntimeError("Python is exiting.")

    tff.framework.set_default_context(Ended())


def choose_gpus(config: MachineConfig, found: list[Any]) -> list[Any]:
    if config.device == "gpu" and config.runtime != "ray" and not found:
        raise InputError(
            "--device=gpu, but TensorFlow sees no GPU. Install fedsim's gpu extra and check "
            "nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device=cpu."
        )
    return [] if config.device == "cpu" or config.runtime == "tff" else found


def _configure(config: MachineConfig, gpus: list[Any]) -> None:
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
            # A capped device cannot be told to grow, and would take all of its cap at once.
            os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
            capped = tf.config.LogicalDeviceConfiguration(config.memory_limit_mb)
            tf.config.set_logical_device_configuration(gpu, [capped])
        else:
            tf.config.experimental.set_memory_growth(gpu, True)
