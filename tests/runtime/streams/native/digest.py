"""Digests what the loaded build of the kernel computes. As a program, it loads the build named."""

import hashlib
import json
import re
import sys
from pathlib import Path

from fedsim.runtime.streams.native import library
from tests.runtime.streams.native.comparing import fused
from tests.runtime.streams.native.test_operations import CASES

OPERATIONS = ["MatMul", "Tanh", "Sum", "L2Loss", "Conv2D"]


def builds_and_digest():
    """Returns the builds that Linux has mapped into this process, and a digest of the results."""
    cases = [case for name in OPERATIONS for case in CASES[name][:18]]
    results = b"".join(result.tobytes() for case in cases for result in fused(*case))
    assert results
    builds = re.findall(r"/native/_(\w+)\.\S*so$", Path("/proc/self/maps").read_text(), re.M)
    return sorted(set(builds)), hashlib.sha256(results).hexdigest()


if __name__ == "__main__":
    [build] = sys.argv[1:]
    library.BUILDS = {build: library.BUILDS[build]}
    print(json.dumps(builds_and_digest()))
