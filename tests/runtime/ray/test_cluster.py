import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim.cli.main import main
from fedsim.runtime.ray.shards import shards
from tests.support import flags_of, verdicts_of


@pytest.mark.needs("ip")
def test_every_scenario_on_two_nodes(pytestconfig, tmp_path):
    scenarios = [sys.executable, "-m", "tests.runtime.ray.scenarios", tmp_path]
    found = verdicts_of([sys.executable, "scripts/on_two_nodes", *scenarios], pytestconfig.rootpath)
    assert len(found) == 10 and set(found.values()) == {"agreed"}, "".join(found.values())


@given(st.lists(st.integers(1, 1000)), st.lists(st.integers(1, 8), min_size=1, max_size=6))
def test_shards_cover_the_blocks_in_order_and_exceed_a_share_by_one_block(sizes, streams):
    found = shards(sizes, streams)
    assert [block for shard in found for block in shard] == list(range(len(sizes)))
    for shard, share in zip(found, np.divide(streams, sum(streams)), strict=True):
        assert sum(sizes[i] for i in shard) <= share * sum(sizes) + max(sizes, default=0)


@pytest.mark.parametrize(
    ("options", "words"),
    [({}, "needs --ray_address"), ({"ray_address": "auto"}, "must be the HOST:PORT")],
)
def test_a_missing_or_malformed_address_is_refused(tmp_path, capsys, options, words):
    assert main(["train", *flags_of(tmp_path, runtime="ray", **options)]) == 2
    assert words in capsys.readouterr().err
