import itertools

import pytest

from fedsim.data.building.finding import find_or_build
from fedsim.data.config import ReadConfig


@pytest.fixture
def kernel():
    """Returns a new valid kernel, in normal layout, at each call."""
    numbers = itertools.count()
    return lambda: f"kernel void fill(global int *out) {{\n  out[0] = {next(numbers)};\n}}\n"


@pytest.fixture
def build(cache):
    return lambda data, language="opencl", **options: find_or_build(
        ReadConfig(data=data, language=language, **options)
    )


@pytest.fixture
def select():
    def select(stored, query):
        with stored.connect() as database:
            return database.execute(query).fetchall()

    return select
