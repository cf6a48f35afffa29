import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import FEDSIM, closed_network, fedsim, flags_of, results_of, started

TFFS_OWN_FEDAVG = """
import numpy as np, tensorflow as tf, tensorflow_federated as tff
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import open_runtime
from tests.support import *

corpus, L = corpus_of(), tf.keras.layers
with open_runtime(MachineConfig()):
    _, states, _ = train_rounds(corpus, 3, model="2nn", shuffle=False, client_batch_size=5)

with open_runtime(MachineConfig(runtime="tff")):
    data = [tf.data.Dataset.from_tensor_slices(c).batch(5) for c in clients_of(corpus.train)]
    model = tff.learning.models.functional_model_from_keras(
        lambda: tf.keras.Sequential(
            [L.InputLayer([6]), L.Dense(200, "relu"), L.Dense(200, "relu"), L.Dense(3)]),
        tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True), data[0].element_spec)
    process = tff.learning.algorithms.build_weighted_fed_avg(
        model, tff.learning.optimizers.build_sgdm(0.1))
    first = tuple(np.float32(w) for w in weights_of(states[0]))
    state = process.set_model_weights(
        process.initialize(), tff.learning.models.ModelWeights(first, ()))
    for _ in range(3):
        state = process.next(state, data).state
assert_close(weights_of(state), weights_of(states[-1]))
print("agreed")
"""


def test_three_rounds_agree_with_tffs_own_fedavg_on_its_own_runtime(pytestconfig):
    command = [*closed_network(), sys.executable, "-c", TFFS_OWN_FEDAVG]
    done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert done.stdout == "agreed\n", done.stderr


def test_the_same_run_on_stock_tff_agrees_to_rounding_and_warns(tmp_path, train):
    options = {"model": "cnn", "server_optimizer": "momentum", "total_rounds": 2}
    flags = flags_of(tmp_path / "tff", runtime="tff", **options)
    done = fedsim("train", *flags, prefix=closed_network())
    assert done.returncode == 0 and "listens on all network interfaces" in done.stderr
    train(**options)
    stock, own = (results_of(folder).fillna(0) for folder in (tmp_path / "tff", tmp_path))
    assert list(stock) == list(own) and stock.to_numpy() == pytest.approx(own.to_numpy(), abs=1e-5)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_worker_ends_with_the_run(tmp_path, ending):
    flags = flags_of(tmp_path, runtime="tff", model="linear", total_rounds=10**6)
    command = [*closed_network(), *FEDSIM, "train", *flags]
    with started(command, stdout=subprocess.PIPE, text=True) as run:
        next(line for line in run.stdout if line.startswith("round 1/"))
        [worker] = psutil.Process(run.pid).children()
        assert worker.name() == "worker_binary"
        run.send_signal(ending)
        run.wait(timeout=60)
    deadline = time.monotonic() + 30
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if worker.status() == psutil.STATUS_ZOMBIE:
                raise psutil.ZombieProcess(worker.pid)
            time.sleep(0.05)
        worker.kill()
