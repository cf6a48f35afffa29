"""A client's published model is the one that the run scored, and no other stands in for it."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fedsim
from fedsim.training.outputs import publisher
from fedsim.training.outputs.registry import Registry
from fedsim.training.simulation import Simulation
from tests.support import sentences, write_texts

CLIENTS = ["St. Mary/../north", "south", "7"]


@pytest.fixture
def rows(tmp_path):
    """Each client has a rule of its own, and so few noisy examples that training overfits."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(90, 4)), columns=list("abcd"))
    rows["site"] = np.repeat(CLIENTS, 30)
    rows["split"] = np.tile(["train", "validation", "test"], 30)
    is_ill = rows["a"] * np.repeat([1, -1, 1], 30) + rng.normal(size=90) > 0
    rows["y"] = np.where(is_ill, "ill", "well")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    return rows


@pytest.fixture
def run(train, rows, tmp_path):
    data = {"data": str(tmp_path / "rows.csv"), "client_column": "site", "label_column": "y"}
    data |= {"split_column": "split", "clients_per_round": 2, "client_learning_rate": 0.5}
    return lambda **options: train(**data | options)


def loss_of(model_for, rows):
    """Returns the loss over the test rows, each by the model of its client."""
    losses = []
    for client, own in rows[rows["split"] == "test"].groupby("site"):
        found = model_for(client).predict(own)
        losses += [-np.log(found.loc[i, f"probability/{y}"]) for i, y in own["y"].items()]
    return pytest.approx(np.mean(losses), rel=1e-5)


def personal_files(tmp_path):
    return sorted(path.name for path in (tmp_path / "models/e/personal").iterdir())


@pytest.mark.parametrize(("algorithm", "model"), [("fedper", "2nn"), ("ditto", "linear")])
def test_each_clients_model_gives_the_runs_own_score(algorithm, model, run, rows, tmp_path):
    result = run(algorithm=algorithm, model=model, total_rounds=12, rounds_per_model=7)
    results = result.results
    best = results["validation/loss"].idxmin()
    assert best not in (7, 12)  # So the clients had moved on when it was published.
    for name, round_num in {"e:1": 7, "e:best": best}.items():
        models = {client: fedsim.load_model(name, tmp_path, client=client) for client in CLIENTS}
        assert results["personalized/loss"][round_num] == loss_of(models.get, rows)
    assert results["personalized/loss"][12] == loss_of(result.model_for, rows)
    assert personal_files(tmp_path) == ["000001.zip", "000002.zip", f"best-{best:06}.zip"]
    if algorithm == "ditto":
        assert results["eval/loss"][12] == loss_of(lambda _: result.model, rows)
        assert Registry(tmp_path).find("e").facts["format_version"] == 1


def test_the_commands_give_a_clients_model_without_the_algorithms_code(run, rows, cli, tmp_path):
    code = tmp_path / "mine.py"
    code.write_text(
        "from fedsim.algorithms.local_only import LocalOnly\nclass Mine(LocalOnly): pass\n"
    )
    result = run(algorithm=f"{code}:Mine")
    code.unlink()
    shutil.rmtree(tmp_path / "checkpoints")
    expected = result.model_for(7).predict(rows)["probability/ill"]
    assert not np.allclose(expected, result.model_for("south").predict(rows)["probability/ill"])

    predict = ["predict", "e", f"--data={tmp_path}/rows.csv", f"--output={tmp_path}/p.csv"]
    assert 'Did you mean "south"?' in cli(*predict, "--client=South", status=2)
    assert 'of e:1 for the client "7"' in cli(*predict, "--client=7")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv")["probability/ill"], expected)

    cli("models", "export", "e", "--client=7", f"--output={tmp_path}/m.keras")
    logits = tf.keras.models.load_model(tmp_path / "m.keras")(rows[list("abcd")].to_numpy())
    np.testing.assert_allclose(tf.nn.softmax(logits)[:, 0], expected, atol=1e-5)
    assert json.loads((tmp_path / "m.keras.json").read_text())["client"] == "7"


def test_nothing_takes_the_servers_weights_for_a_model(run, cli, tmp_path, caplog):
    result = run(algorithm="local_only", total_rounds=1)
    assert Registry(tmp_path).find("e").facts["format_version"] == 2
    for attribute in ("model", "weights"):
        with pytest.raises(fedsim.InputError, match="no global model"):
            getattr(result, attribute)
    with pytest.raises(fedsim.InputError, match="no global model"):
        fedsim.load_model("e:best", tmp_path)
    with pytest.raises(fedsim.InputError, match="--init_from needs one"):
        run(experiment_name="next", init_from="e")

    plain = run(experiment_name="plain", total_rounds=2, rounds_per_model=1)
    with pytest.raises(fedsim.InputError, match="has no personal models"):
        plain.model_for("south")
    assert not (tmp_path / "models/plain/personal").exists()
    for command in (
        ["predict", "e", f"--data={tmp_path}/rows.csv", f"--output={tmp_path}/p.csv"],
        ["models", "export", "e", f"--output={tmp_path}/m.keras"],
        ["validate", "e"],
        ["match", "plain", "e"],
        ["match", "--tournament=1", "plain", "e"],
    ):
        assert "e:1 has no global model" in cli(*command, status=2)
    assert "plain:1 against plain:2" in cli("match", "--tournament=1")
    assert "are left out: e." in caplog.text


def test_sampling_needs_a_global_model(train, cli, tmp_path):
    texts = write_texts(tmp_path / "texts", sentences(clients=2, each=4))
    small = {"model": "rnn", "rnn_size": 4, "num_layers": 1, "sequence_length": 8}
    train(data=str(texts), algorithm="local_only", total_rounds=1, **small)
    assert "Sampling needs one" in cli("sample", "e", status=2)
    assert not (tmp_path / "samples").exists()


def test_older_generations_lose_their_personal_models_when_room_runs_out(
    run, tmp_path, monkeypatch
):
    options = {"algorithm": "local_only", "rounds_per_model": 1, "clients_per_round": 3}
    run(total_rounds=1, **options)
    size = (tmp_path / "models/e/personal/000001.zip").stat().st_size
    monkeypatch.setattr(publisher, "ROOM_FOR_OLDER_MODELS", 1.5 * size)
    run(total_rounds=4, resume=True, **options)
    assert personal_files(tmp_path)[:-1] == ["000003.zip", "000004.zip"]
    with pytest.raises(fedsim.InputError, match="Use e:latest"):
        fedsim.load_model("e:2", tmp_path, client="south")


def test_a_killed_run_keeps_its_best_models_and_resumes_to_the_same(run, tmp_path, monkeypatch):
    def best_weights(name):
        best = Registry(tmp_path).find(f"{name}:best")
        return best.round_num, [best.for_client(client).weights() for client in CLIENTS]

    def next_round(simulation, state, original=Simulation.next_round):
        if state.round_num == 3:
            raise SystemExit  # As with SIGKILL, nothing is saved.
        return original(simulation, state)

    options = {"algorithm": "local_only", "client_learning_rate": 0.05, "total_rounds": 5}
    options |= {"rounds_per_checkpoint": 2, "clients_per_round": 3}
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Simulation, "next_round", next_round)
        run(**options)
    assert personal_files(tmp_path) == ["best-000002.zip", "best-000003.zip"]
    assert best_weights("e")[0] == 2
    resumed = run(resume=True, **options)
    whole = run(experiment_name="whole", **options)
    np.testing.assert_equal(best_weights("e"), best_weights("whole"))
    np.testing.assert_equal(resumed.weights_for("south"), whole.weights_for("south"))
    assert personal_files(tmp_path) == ["000001.zip", "best-000005.zip"]


def test_a_private_run_says_that_epsilon_does_not_cover_them(run, cli, tmp_path, caplog):
    run(algorithm="fedper", model="2nn", total_rounds=1, noise_multiplier=1.0, update_clip=1.0)
    assert "epsilon does not cover" in caplog.text
    caplog.clear()
    cli("models", "export", "e", "--client=7", f"--output={tmp_path}/m.keras")
    assert "epsilon does not cover" in caplog.text
