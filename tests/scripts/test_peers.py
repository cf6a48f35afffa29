"""The benchmark's workloads, against those that its recorded figures were measured on."""

import dataclasses
import runpy

import numpy as np
import pytest

NAMES = ["mlp", "cnn", "lstm", "cohort"]


def arrays_of(work):
    cohorts = [np.array(work.cohort(number)) for number in range(3)]
    return [work.sizes, work.x, work.y, *work.probe, *cohorts, *work.initial_weights()]


@pytest.mark.parametrize("name", NAMES)
def test_a_workload_has_the_original_data_cohorts_and_weights(name, shared, pytestconfig):
    ours = runpy.run_path(pytestconfig.rootpath / "scripts/peers/workloads.py")
    original = runpy.run_path(shared / "peers/workloads.py")
    assert list(ours["SPECS"]) == list(original["SPECS"]) == NAMES
    found = ours["Workload"](name)
    expected = original["Workload"](name)
    assert dataclasses.asdict(found.spec) == dataclasses.asdict(expected.spec)
    for array, expected_array in zip(arrays_of(found), arrays_of(expected), strict=True):
        assert array.dtype == expected_array.dtype and np.array_equal(array, expected_array)


@pytest.mark.parametrize("peer", ["tff", "fedjax", "pfl", "flower"])
def test_a_peer_has_the_original_pins(peer, shared, pytestconfig):
    name = f"peers/requirements-{peer}.txt"
    assert (pytestconfig.rootpath / "scripts" / name).read_text() == (shared / name).read_text()
