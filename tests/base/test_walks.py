"""The walk by which graphs are searched."""

from fedsim.base.walks import depth_first


def test_each_node_comes_once_and_a_cycle_ends():
    edges = {"a": "bc", "b": "d", "c": "d", "d": "a", "e": "", "unreached": "a"}
    assert "".join(depth_first("ea", edges.get)) == "acdbe"


def test_a_chain_may_be_longer_than_pythons_stack():
    assert list(depth_first([10_000], lambda n: [n - 1] if n else [])) == [*range(10_000, -1, -1)]
