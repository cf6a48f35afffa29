import sys

import pytest
import tensorflow_federated as tff

from tests.support import closed_network, verdicts_of


@pytest.mark.slow
def test_tffs_builders_and_other_programs_agree_with_stock_tff(pytestconfig):
    command = [*closed_network(), sys.executable, "-m", "tests.runtime.programs.compare"]
    found = verdicts_of(command, pytestconfig.rootpath)
    assert set(found.values()) == {"agreed"}, "".join(found.values())
    builders = {name for name in dir(tff.learning.algorithms) if "build_" in name}
    assert builders and builders <= set(found)
