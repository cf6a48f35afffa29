"""The versions of the software that trains a run, which its report cites."""

import platform
from importlib import metadata

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff


def in_use() -> list[str]:
    """Returns each name with its version, as in "TensorFlow 2.22.0"."""
    try:
        own_version = metadata.version("fedsim-tff")
    except metadata.PackageNotFoundError:
        own_version = "(not installed)"
    return [
        f"fedsim {own_version}",
        f"TensorFlow {tf.__version__}",
        f"TensorFlow Federated {tff.__version__}",
        f"NumPy {np.__version__}",
        f"Python {platform.python_version()}",
    ]
