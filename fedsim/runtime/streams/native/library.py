"""Loads the build of the kernel that suits this processor."""

import ctypes
import functools
import importlib.util
import logging
from pathlib import Path

_log = logging.getLogger(__name__)

# The builds that setup.py makes, best first, and what each needs. They give the same bits.
BUILDS = {
    "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
    "avx2": {"avx2", "fma"},
}


def processor_runs(build: str) -> bool:
    """Returns whether this processor has the instructions that a build needs."""
    return BUILDS[build] <= set(Path("/proc/cpuinfo").read_text().split())


def usable_builds() -> dict[str, str]:
    """Returns the file of each build that is installed and that this processor runs, best first."""
    files = {}
    for build in BUILDS:
        spec = importlib.util.find_spec(f"{__package__}._{build}")
        if spec and spec.origin and processor_runs(build):
            files[build] = spec.origin
    return files


@functools.cache
def load() -> bool:
    """Registers the kernel with TensorFlow, which must be imported. Returns whether it could."""
    cause = "It needs a processor with AVX2, and g++ 11 or later when fedsim is installed."
    for path in usable_builds().values():
        try:
            return ctypes.CDLL(path).register_kernel() == 0
        except OSError as error:  # Built against a later C++ library than the one that is loaded.
            cause = f"{error}. Install fedsim again, with this environment's compiler."
    _log.warning("Without its compiled kernel, fedsim is slower and rounds differently. %s", cause)
    return False
