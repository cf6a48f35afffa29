"""What every algorithm, aggregator and attack must do. A new line of a table is picked up."""

import contextlib
import dataclasses
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff

import fedsim
from fedsim.algorithms.aggregation_config import AGGREGATORS, ATTACKS
from fedsim.algorithms.config import ALGORITHMS
from fedsim.base.model import Model, WeightNames
from fedsim.base.task import NO_LABEL, Task
from fedsim.data import loading
from fedsim.data.corpus import ArraySplit, Origin
from fedsim.data.store.stored import Stored
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import open_runtime
from fedsim.runtime.streams.context import LocalContext
from fedsim.training.outputs.registry import Registry
from fedsim.training.trainer import Trainer
from tests.algorithms.small_models import TwoLayers
from tests.support import (
    assert_same_results,
    closed_network,
    config_of,
    corpus_of,
    forget_client_states,
    results_of,
)

pytestmark = pytest.mark.usefixtures("quick_compiling")

CASES = {
    **{name: {"algorithm": name} for name in ALGORITHMS},
    "fedbn": {"algorithm": "fedbn", "private_layers": "body"},
    **{name: {"aggregator": name} for name in AGGREGATORS},
    **{name: {"attack": name, "attacker_fraction": 0.2} for name in ATTACKS},
    "compressed": {"top_k_fraction": 0.5, "quantization_bits": 4, "attacker_fraction": 0.2}
    | {"error_feedback": True},
    "private": {"update_clip": 0.1, "update_clip_quantile": 0.5, "noise_multiplier": 0.5},
}
# Every case runs on lanes in test_agreement.py. These have each kind of state that a run keeps.
ALSO_ON_LANES = ("fedadam", "scaffold", "fedper", "fedbuff")
LIKE_FEDADAM = ("fedavgm", "fedadagrad", "fedyogi")  # They differ in the server's optimizer alone.
CORPUS = corpus_of([13, 4, 0, 22, 9, 7])


def on_each_execution(names):
    cases = []
    for name in names:
        marks = [pytest.mark.slow] if name in LIKE_FEDADAM else []
        cases.append(pytest.param(name, "streams", marks=marks))
        marks = [] if name in ALSO_ON_LANES else [pytest.mark.slow]
        cases.append(pytest.param(name, "lanes", marks=marks))
    return pytest.mark.parametrize("name, execution", cases)


@on_each_execution(CASES)
def test_it_repeats_and_resumes_exactly_and_survives_an_empty_client(
    name, execution, tmp_path, monkeypatch
):
    def run(folder, rounds, **machine):
        options = {"clients_per_round": 5, **CASES[name], **machine}
        options |= {"execution": execution, "device": "cpu"}
        config = config_of(root_output_dir=tmp_path / folder, total_rounds=rounds, **options)
        fedsim.run(config, quiet=True)
        last = Registry(tmp_path / folder).find("e")
        clients = CORPUS.train.ids if last.has_personal_models else []
        return last.server_weights(), [last.for_client(client).weights() for client in clients]

    stored = Stored(
        id="test",
        digest="test",
        source="test",
        format="npz",
        options={},
        kind="classification",
        classes=list(CORPUS.task.classes),
        splits={"train": {"examples": 55, "clients": 6}, "test": {"examples": 19, "clients": 3}},
        shapes={"x": ("float32", [74, 6])},
        traits={},
        notes=[],
    )
    corpus = dataclasses.replace(CORPUS, origin=Origin(stored, None, None))
    monkeypatch.setattr("fedsim.training.trainer.build_model", lambda *_: TwoLayers())
    monkeypatch.setattr(loading, "load_corpus", lambda _: corpus)
    run("broken", 2, **({"workers": 1} if execution == "streams" else {}))
    np.testing.assert_equal(run("broken", 4, resume=True), run("whole", 4))
    table = results_of(tmp_path / "whole")
    assert_same_results(results_of(tmp_path / "broken"), table)
    assert table["eval/loss"].notna().all() and table["eval/loss"].nunique() == 5
    assert table["clients/empty"].sum() > 0 or name in ("centralized", "fedbuff", "fedasync")


def two_rounds(trainer, evaluates=True):
    """Returns every number that comes of them. The trainer can be used again."""
    forget_client_states(trainer)
    state, losses = trainer.process.initialize(), []
    for number in (1, 2):
        state, outcome = trainer.round(state, number)
        losses.append(outcome.row["train/loss"])
    if evaluates:
        losses.append(trainer.evaluate(state).row["eval/loss"])
    return [*map(np.array, tf.nest.flatten(state)), *losses]


class Bigram(Model):
    def initial_weights(self, seed):
        return [tf.eye(5), tf.zeros(5)]

    def weight_names(self):
        return WeightNames(["body/embeddings", "head/bias"], [])

    def predict(self, weights, x, place):
        return tf.gather(weights[0], x) + weights[1]


@on_each_execution([name for name in CASES if name not in (*ATTACKS, "moon")])
def test_it_ignores_padding(name, execution, monkeypatch):
    rng = np.random.default_rng(0)
    x, y = rng.integers(5, size=(2, 20, 6), dtype=np.int32)
    padding = np.arange(6) >= rng.integers(1, 7, size=(20, 1))
    x[padding], y[padding] = 0, NO_LABEL
    split = ArraySplit(list("abcd"), np.array([7, 3, 6, 4]), x, y)
    if name == "centralized":  # Its pool would be a copy.
        split.load = lambda clients, load=split.load: (x, y) if len(clients) == 4 else load(clients)
    task = Task("text", (6,), "int32", 5)
    monkeypatch.setattr("fedsim.training.trainer.build_model", lambda *_: Bigram())
    corpus = dataclasses.replace(CORPUS, task=task, train=split, test=split)
    trainer = Trainer(config_of(clients_per_round=4, **CASES[name]), corpus)
    found = []
    for filling in (0, 3):
        x[padding] = filling  # In place, so that the process is traced only once.
        lanes = open_runtime(MachineConfig(execution="lanes", device="cpu"))
        with lanes if execution == "lanes" else contextlib.nullcontext():
            found.append(two_rounds(trainer))
    before, after = found
    np.testing.assert_equal(after, before)
    assert np.isfinite(before[-1])


ON_STOCK_TFF = """
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import open_runtime
with open_runtime(MachineConfig(runtime="tff")):
    from tests.algorithms.test_contract import compare_with_the_local_runtime
    compare_with_the_local_runtime({names})
"""


def compare_with_the_local_runtime(names):
    for name in names:
        with mock.patch("fedsim.training.trainer.build_model", lambda *_: TwoLayers()):
            trainer = Trainer(config_of(clients_per_round=4, **CASES[name]), CORPUS)
        evaluates = name in ("fedavg", "local_only", "ditto")  # The others evaluate as these do.
        stock = two_rounds(trainer, evaluates)
        context = LocalContext(return_tensors=True)
        with contextlib.closing(context), tff.framework.get_context_stack().install(context):
            local = two_rounds(trainer, evaluates)
        for a, b in zip(stock, local, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6, err_msg=name)
        print(name)


EACH_KIND = ["fedavg", "scaffold", "ditto", "fedbuff", "krum", "private"]
THE_OTHERS = [name for name in CASES if name not in EACH_KIND]


@pytest.mark.parametrize("names", [EACH_KIND, pytest.param(THE_OTHERS, marks=pytest.mark.slow)])
def test_all_agree_on_stock_tff(names, pytestconfig):
    command = [*closed_network(), sys.executable, "-c", ON_STOCK_TFF.format(names=names)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert done.stdout.split() == names, done.stderr
