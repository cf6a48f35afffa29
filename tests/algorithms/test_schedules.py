import math

import pytest
import tensorflow as tf

from fedsim.algorithms import schedules
from fedsim.algorithms.optimizers import Optimizer
from fedsim.base.errors import InputError
from tests.support import config_of, corpus_of, train_rounds

FORMULAS = {
    "exp_decay": lambda t: 0.5**t,
    "inv_lin_decay": lambda t: 1 / (1 + 0.5 * t),
    "inv_sqrt_decay": lambda t: 1 / math.sqrt(1 + 0.5 * t),
}


def rates(side, rounds, samples=0, **options):
    config = config_of(**{f"{side}_{name}": value for name, value in options.items()})
    position = schedules.Position(*(tf.constant(n, tf.int64) for n in (rounds, samples)))
    return schedules.Rates(*map(float, schedules.rates(config.optimizer_options(side), position)))


@pytest.mark.parametrize("side", ["client", "server"])
@pytest.mark.parametrize("staircase", [False, True])
@pytest.mark.parametrize("name", FORMULAS)
def test_decays_follow_their_formula_after_a_linear_warm_up(name, staircase, side):
    options = {"lr_schedule": name, "lr_warmup_steps": 3, "lr_decay_steps": 4, "lr_decay_rate": 0.5}
    for r in range(13):
        t = (r - 3) // 4 if staircase else (r - 3) / 4
        expected = 2 * ((r + 1) / 3 if r < 3 else FORMULAS[name](t))
        found = rates(side, r, learning_rate=2, lr_staircase=staircase, **options)
        assert found.learning_rate == pytest.approx(expected)


def test_pieces_count_rounds_or_samples():
    options = {"learning_rate": 1, "lr_schedule": "piecewise", "lr_pieces": ["2:0.5", "4:0.25"]}
    expected = [1, 1, 0.5, 0.5, 0.25]
    assert [rates("client", n, **options).learning_rate for n in range(5)] == expected
    options["schedule_unit"] = "samples"
    assert [rates("client", 9, n, **options).learning_rate for n in range(5)] == expected


def test_time_constants_come_in_pieces():
    options = {"optimizer": "momentum", "momentum_time_constant": ["10", "2:40"]}
    assert [rates("server", n, **options).time_constant for n in range(3)] == [10, 10, 40]


def test_a_run_advances_by_the_samples_that_it_trained_on():
    options = {"server_lr_schedule": "piecewise", "server_lr_pieces": ["20:0.5"]}
    _, _, rows = train_rounds(
        corpus_of([4, 6]), 3, model="linear", server_schedule_unit="samples", **options
    )
    assert [row["learning_rate/server"] for row in rows] == [1, 1, 0.5]


@pytest.mark.parametrize("pieces", [["5"], ["a:1"], ["5:1", "3:1"], ["0:1"], ["2:-1"], ["2:nan"]])
def test_malformed_pieces_are_refused(pieces):
    with pytest.raises(InputError, match="--client_lr_pieces must look like"):
        config_of(client_lr_schedule="piecewise", client_lr_pieces=pieces)


def test_a_cosine_equals_that_of_keras_after_the_warm_up_and_stays_at_its_floor():
    options = {"lr_warmup_steps": 2, "lr_cosine_rounds": 10, "lr_floor": 0.1, "learning_rate": 2}
    reference = tf.keras.optimizers.schedules.CosineDecay(2.0, decay_steps=8, alpha=0.1)
    found = [rates("server", r, lr_schedule="cosine", **options).learning_rate for r in range(13)]
    assert found == pytest.approx([1, 2, *(float(reference(r)) for r in range(11))])


def test_a_cosine_spans_the_run_unless_its_rounds_are_given(train):
    found = train(client_lr_schedule="cosine", total_rounds=3).results["learning_rate/client"]
    assert found[1:].tolist() == pytest.approx([0.1, 0.075, 0.025])
    with pytest.raises(InputError, match="--client_lr_cosine_rounds was 3 and is now 4"):
        train(client_lr_schedule="cosine", total_rounds=4, resume=True)


@pytest.mark.parametrize("name", ["sgd", "momentum", "adam"])
def test_weight_decay_is_an_l2_penalty_but_for_adam_that_of_adamw(name):
    options = config_of(client_optimizer=name, client_weight_decay=0.3).optimizer_options("client")
    optimizer = Optimizer(options)
    step_rates = schedules.Rates(tf.constant(0.1), tf.constant(0.0))
    keras = tf.keras.optimizers
    reference = keras.SGD(0.1, momentum=0.9 * (name == "momentum"))
    if name == "adam":
        reference = keras.AdamW(0.1, weight_decay=0.3)
    variable = tf.Variable([1.0, -2.0])
    weights = [tf.constant(variable)]
    state = optimizer.initialize(weights)
    for gradient in tf.constant([[0.5, 0.1], [-1.0, 0.2], [0.3, 0.3]]):
        scaled = [gradient * optimizer.gradient_scale(step_rates)]
        state, weights = optimizer.step(state, weights, scaled, step_rates, tf.constant(1))
        penalty = 0.0 if name == "adam" else 0.3 * variable
        reference.apply_gradients([(gradient + penalty, variable)])
    assert weights[0].numpy() == pytest.approx(variable.numpy(), rel=1e-5)
