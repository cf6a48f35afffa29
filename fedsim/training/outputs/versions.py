"""The versions of the software that trains a run, which its report cites."""

import platform

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.base import version


def in_use() -> list[str]:
    """Returns each name with its version, as in "TensorFlow 2.22.0"."""
    return [
        f"fedsim {version.installed()}",
        f"TensorFlow {tf.__version__}",
        f"TensorFlow Federated {tff.__version__}",
        f"NumPy {np.__version__}",
        f"Python {platform.python_version()}",
    ]
