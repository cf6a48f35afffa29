"""The embedded data set: 1,797 handwritten digits (Alpaydin and Kaynak, UCI, 1998)."""

from collections.abc import Iterator

import numpy as np

from fedsim.data.reader_interface import Batch, Build


def read(build: Build) -> Iterator[Batch]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    build.found_in["inputs"] = "scikit-learn's handwritten digits"
    yield Batch((digits.images / 16).astype(np.float32), digits.target)
