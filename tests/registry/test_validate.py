import numpy as np
import pytest
from scipy.special import log_softmax
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fedsim.registry.loading import corpus_of
from fedsim.training import cohort_sampling
from fedsim.training.outputs.registry import Registry


@pytest.mark.parametrize("part, fraction", [("test", 0), ("validation", 0.3)])
def test_it_scores_the_held_out_examples_of_recent_clients(part, fraction, train, cli, tmp_path):
    train(total_rounds=8, rounds_per_model=2, clients_per_round=3, validation_fraction=fraction)
    assert f"the {part} examples" in cli("validate", "e:3", "--generations=2", "--name=recent")
    cli("validate", "--name=recent")

    model = Registry(tmp_path).find("e:3")
    clients = np.unique([cohort_sampling.sample(0, number, 100, 3) for number in (3, 4, 5, 6)])
    (x, y), (kernel, bias) = getattr(corpus_of(model), part).load(clients), model.weights()[0]
    loss = -log_softmax(x.reshape(len(x), -1) @ kernel + bias, 1)[np.arange(len(y)), y].mean()
    log = EventAccumulator(str(tmp_path / "logdir/recent")).Reload()
    third, latest = log.Scalars("validate/loss")
    assert (third.step, latest.step, third.value) == (6, 8, pytest.approx(loss, 1e-5))
    assert log.Scalars("validate/num_examples")[0].value == len(y)


def test_it_does_not_write_into_a_runs_log(train, cli):
    assert "holds no models" in cli("validate", status=2)
    train()
    assert "is a run" in cli("validate", "--name=e", status=2)
    assert "not a plain file name" in cli("validate", "--name=../e", status=2)
