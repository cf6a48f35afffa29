import re
import shlex

import numpy as np
import pytest

from fedsim import InputError
from fedsim.cli.main import main
from tests.support import assert_close, assert_same_results, results_of

STOCK = """
import tensorflow_federated as tff
def build(setup):
    return tff.learning.algorithms.build_weighted_fed_avg(
        setup.functional_model(), tff.learning.optimizers.build_sgdm(0.1))
"""


@pytest.mark.parametrize("index, name", list(enumerate(["dynamic", "personal", "robust", "mime"])))
def test_the_how_to_works_as_written(index, name, pytestconfig, tmp_path, monkeypatch):
    page = (pytestconfig.rootpath / "docs/how-to/new-algorithm.md").read_text()
    code, command = re.findall(r"```python\n(.*?)```\s*```sh\n(.*?)```", page, re.DOTALL)[index]
    monkeypatch.chdir(tmp_path)
    (tmp_path / f"{name}.py").write_text(code)
    assert len(code.splitlines()) < 30 and main(shlex.split(command.replace("\\\n", ""))[1:]) == 0
    losses = results_of(tmp_path / "out", name)["eval/loss"]
    assert losses[20] < 0.85 * losses[0]


def test_tffs_own_fedavg_under_the_runner_equals_fedsims_and_resumes(train, tmp_path):
    (tmp_path / "own.py").write_text(STOCK)
    options = {"shuffle": False, "client_batch_size": 6}
    own = {"algorithm": f"{tmp_path}/own.py:build", "experiment_name": "own", **options}
    train(total_rounds=2, **own)
    (tmp_path / "own.py").write_text("# Comments may change.\n" + STOCK)
    resumed, expected = train(resume=True, **own), train(**options)
    assert_close(resumed.model_weights.trainable, expected.model_weights.trainable)
    columns = ["train/loss", "eval/loss", "train/num_examples", "clients/trained"]
    np.testing.assert_allclose(resumed.results[columns], expected.results[columns], 1e-5)
    before = results_of(tmp_path, "own")
    (tmp_path / "own.py").write_text(STOCK.replace("0.1", "0.2"))
    with pytest.raises(InputError, match=r"code of --algorithm=.* has changed"):
        train(resume=True, total_rounds=4, **own)
    assert_same_results(results_of(tmp_path, "own"), before)


def test_a_process_with_tffs_private_aggregator_resumes_exactly(train, tmp_path):
    private = "tff.aggregators.DifferentiallyPrivateFactory.gaussian_adaptive(0.0, 10)"
    code = STOCK.replace("build_weighted", "build_unweighted")
    (tmp_path / "own.py").write_text(code.replace("(0.1))", f"(0.1), model_aggregator={private})"))
    own = {"algorithm": f"{tmp_path}/own.py:build"}
    train(total_rounds=1, **own)
    resumed, whole = train(resume=True, **own), train(experiment_name="whole", **own)
    np.testing.assert_equal(resumed.model_weights.trainable, whole.model_weights.trainable)


WITHOUT_SHARED = """
import fedsim
class build(fedsim.FedAvg):
    def server_update(self, change, extra, shared, weight):
        return change
"""
WITH_EXTRA = """
import fedsim
class build(fedsim.FedAvg):
    def client_update(self, client):
        return super().client_update(client)._replace(extra=client.learning_rate)
"""


@pytest.mark.parametrize(
    "code, options, message",
    [
        ("def built(setup): pass", {}, 'no class or function "build". Did you mean "built"'),
        ("def build(setup:", {}, "not valid Python"),
        ("def build(setup):\n  1 / 0", {}, "failed in line 2: ZeroDivisionError"),
        ("def build(setup): return 1", {}, "must return a TFF process"),
        (WITHOUT_SHARED, {}, "must return a pair"),
        (STOCK, {"aggregator": "median"}, "--aggregator would be ignored"),
        (WITH_EXTRA, {"update_clip": 1, "noise_multiplier": 1}, "Privacy would not cover"),
    ],
)
def test_a_mistake_in_it_gets_a_message(code, options, message, train, tmp_path):
    (tmp_path / "own.py").write_text(code)
    with pytest.raises(InputError, match=message):
        train(algorithm=f"{tmp_path}/own.py:build", **options)
    assert not list(tmp_path.glob("e.*"))
