import contextlib
import subprocess
import sys

import numpy as np
import psutil
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from hypothesis import given
from hypothesis import strategies as st

from fedsim.runtime.clients import plan_blocks
from fedsim.runtime.streams.context import LocalContext
from tests.support import corpus_of, train_rounds, weights_of

FLOATS = tff.FederatedType(np.float32, tff.CLIENTS)


@contextlib.contextmanager
def local(workers=2):
    context = LocalContext(workers)
    with contextlib.closing(context), tff.framework.get_context_stack().install(context):
        yield


def test_a_broadcast_may_depend_on_an_aggregate_and_results_may_stay_at_clients():
    @tff.tensorflow.computation(np.float32, np.float32)
    def distance(value, mean):
        return tf.abs(value - mean)

    @tff.federated_computation(FLOATS)
    def spread(values):
        mean = tff.federated_broadcast(tff.federated_mean(values))
        distances = tff.federated_map(distance, (values, mean))
        return {"each": distances, "largest": tff.federated_max(distances)}

    with local():
        assert spread([1.0, 2.0, 6.0]) == {"each": [2, 1, 3], "largest": 3}


def test_a_sum_over_no_clients_is_zero():
    with local():
        assert tff.federated_computation(tff.federated_sum, FLOATS)([]) == 0


@given(st.lists(st.integers(0, 10**7), max_size=600))
def test_blocks_hold_every_client_once_longest_first(sizes):
    order = [client for block in plan_blocks(np.array(sizes, np.int64)) for client in block]
    assert sorted(order) == list(range(len(sizes)))
    assert [sizes[client] for client in order] == sorted(sizes, reverse=True)


def test_workers_change_no_bit_where_blocks_hold_many_clients():
    corpus, ends = corpus_of(np.random.default_rng(0).integers(0, 12, 200).tolist()), []
    trainer, [start], _ = train_rounds(corpus, 0, model="linear")
    for workers in (1, 5):
        with local(workers):
            ends.append(weights_of(trainer.train(start, np.arange(200))[0]))
    np.testing.assert_equal(*ends)


def test_training_starts_no_process_and_opens_no_port():
    me = psutil.Process()
    before = me.children(), me.net_connections()
    train_rounds(corpus_of(), 1, model="linear")
    assert (me.children(), me.net_connections()) == before


PLACEMENT = """
import numpy as np, tensorflow as tf, tensorflow_federated as tff
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 3)
from fedsim.runtime.streams import context
from fedsim.runtime.streams import client_pass
from tests.support import corpus_of, train_rounds, weights_of

used, add = set(), client_pass.BoundPass.add
def watched(self, *arguments):
    partial = add(self, *arguments)
    used.add(partial.sums[0].backing_device[-5:])
    return partial
client_pass.BoundPass.add = watched

ends = []
for devices in ([f"/device:CPU:{i}" for i in range(n)] for n in (1, 3)):
    with tff.framework.get_context_stack().install(context.LocalContext(3, devices, True)):
        ends.append(weights_of(train_rounds(corpus_of([300] * 30), 3, model="linear")[1][-1]))
np.testing.assert_equal(*ends)
print(sorted(used))
"""


def test_clients_spread_over_every_device_with_the_same_result(pytestconfig):
    command = [sys.executable, "-c", PLACEMENT]
    done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert done.stdout == "['CPU:0', 'CPU:1', 'CPU:2']\n", done.stderr


def test_asking_for_a_gpu_where_there_is_none_is_an_error():
    from fedsim.base.errors import InputError
    from fedsim.runtime.config import MachineConfig
    from fedsim.runtime.tensorflow_setup import choose_gpus

    with pytest.raises(InputError, match="sees no GPU"):
        choose_gpus(MachineConfig(device="gpu"), [])
    found = [choose_gpus(MachineConfig(device=name), ["a", "b"]) for name in ("auto", "gpu", "cpu")]
    assert found == [["a", "b"], ["a", "b"], []]
