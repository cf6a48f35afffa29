"""Two runs that differ in one client may differ only through that client's clipped update."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

import fedsim
from fedsim.algorithms.config import ALGORITHMS, AlgorithmConfig
from fedsim.base.model import Model, WeightNames
from fedsim.base.options import options_of
from fedsim.data.corpus import ArraySplit
from fedsim.training import trainer as trainer_module
from fedsim.training.config import LoopConfig
from tests.support import config_of, corpus_of, forget_client_states

PRIVATE = {"update_clip": 0.05, "noise_multiplier": 0.7}


def on_both_sides(**options):
    return {f"{side}_{n}": value for side in ("client", "server") for n, value in options.items()}


# Between them, these and the refused ones use every option of the algorithm and of the loop.
ALLOWED = [
    on_both_sides(optimizer="momentum", momentum=0.5, nesterov=True, learning_rate=0.2)
    | on_both_sides(lr_schedule="piecewise", lr_pieces="2:0.1", gradient_clip=0.5)
    | {"client_epochs_per_round": 2, "client_batch_size": 4, "client_dropout_rate": 0.2},
    on_both_sides(optimizer="adam", beta_1=0.5, beta_2=0.9, bias_correction=False, epsilon=0.1)
    | on_both_sides(initial_accumulator=0.1, lr_schedule="exp_decay", lr_warmup_steps=2)
    | on_both_sides(lr_decay_steps=2, lr_decay_rate=0.5, lr_staircase=True)
    | {"client_steps_per_round": 3, "shuffle": False, "seed": 3},
    {"algorithm": "fedprox", "proximal_strength": 0.3, "update_clip_quantile": 0.5}
    | {"client_optimizer": "momentum", "client_momentum_time_constant": "20"}
    | {"top_k_fraction": 0.5, "quantization_bits": 4},
    {"algorithm": "fedyogi", "noise_multiplier": None, "target_epsilon": 30, "privacy_delta": 0.01}
    | {"attacker_fraction": 0.5, "attack": "label_flip", "attack_scale": 3, "total_rounds": 3}
    | {"finetune_epochs": 1, "finetune_learning_rate": 0.1, "clients_per_round": 4}
    | {"rounds_per_eval": 2, "eval_batch_size": 3, "record_clients": True}
    | on_both_sides(lr_schedule="cosine", lr_cosine_rounds=4, lr_floor=0.1)
    | {"server_weight_decay": 0.1},
    {"algorithm": "fedrep", "private_layers": "head", "personal_epochs": 2}
    | {"client_profiles": "pareto", "profile_spread": 2, "median_seconds_per_example": 1}
    | {"median_down_bytes_per_s": 9, "median_up_bytes_per_s": 9},
]
PIECES = on_both_sides(lr_schedule="piecewise", lr_pieces="100:0")
REFUSED = {
    "client_schedule_unit": PIECES | {"client_schedule_unit": "samples"},
    "server_schedule_unit": PIECES | {"server_schedule_unit": "samples"},
    "server_momentum_time_constant": {
        "server_optimizer": "momentum",
        "server_momentum_time_constant": "100",
    },
    "target_accuracy": {"target_accuracy": 0.5},
    "target_value": {"target_value": 0.5, "monitor": "loss"},
    "monitor": {"monitor": "loss", "monitor_goal": "min", "validation_fraction": 0.1},
    "early_stopping_rounds": {"early_stopping_rounds": 2, "validation_fraction": 0.1},
    "class_weight": {"class_weight": "balanced"},
    "client_weighting": {"client_weighting": "examples"},
    "error_feedback": {"error_feedback": True, "top_k_fraction": 0.5},
    "aggregator": {"aggregator": "krum", "robust_fraction": 0.1},
    "availability": {"client_profiles": "equal", "availability": "daily", "online_hours": 3},
    "availability_period_s": {"client_profiles": "equal", "availability_period_s": 9},
    "round_deadline_s": {"client_profiles": "equal", "round_deadline_s": 9, "late_clients": "cut"},
    "overselect": {"client_profiles": "equal", "overselect": 1.3},
    "selection": {"selection": "oort", "selection_arg": "penalty=1"},
    **{name: {name: 2} for name in ("concurrency", "buffer_size", "max_staleness")},
}
REFUSED_ALGORITHMS = ("fednova", "scaffold", "centralized", "local_only", "feddyn", "moon")
REFUSED_ALGORITHMS += ("ditto", "apfl", "pfedme", "fedbuff", "fedasync")
ALLOWED_ALGORITHMS = ("fedavg", "fedsgd", "fedavgm", "fedadam", "fedadagrad", "fedyogi", "fedprox")
ALLOWED_ALGORITHMS += ("fedper", "fedrep", "fedbn")
PERSONAL = {"fedbn": {"private_layers": "body"}}


class WithoutBias(Model):
    """Inputs of zeros give it no gradient, however many there are."""

    def initial_weights(self, seed):
        return [tf.fill([6, 3], 0.1), tf.eye(3)]

    def weight_names(self):
        return WeightNames(["body/kernel", "head/kernel"], [])

    def predict(self, weights, x, place):
        return x @ weights[0] @ weights[1]


def are_alike(a, b):
    """Clients are added in the order of their sizes, which moves the last bit."""
    return np.allclose(a, b, rtol=1e-6, atol=1e-7)


def with_last_client(corpus, x):
    split = corpus.train
    sizes = [*split.sizes, len(x)]
    arrays = np.concatenate([split.x, x]), np.concatenate([split.y, np.zeros(len(x), np.int32)])
    return dataclasses.replace(corpus, train=ArraySplit([*split.ids, "last"], sizes, *arrays))


@pytest.fixture
def states_with(monkeypatch):
    """Trains once for each version of the last client. Returns the whole state of each server."""
    monkeypatch.setattr(trainer_module, "build_model", lambda *_: WithoutBias())

    def states_with(versions, rounds=3, **options):
        corpora = [with_last_client(corpus_of(), x.astype(np.float32)) for x in versions]
        trainer = trainer_module.Trainer(config_of(**options), corpora[0])
        for corpus in corpora:
            forget_client_states(trainer)
            state = trainer.process.initialize()
            for _ in range(rounds):
                state, _ = trainer.train(state, np.arange(6), split=corpus.train)
            yield np.concatenate([np.ravel(part) for part in tf.nest.flatten(state)])

    return states_with


def test_every_option_is_tried():
    tried = {name for options in (PRIVATE, *ALLOWED, *REFUSED.values()) for name in options}
    options = options_of(AlgorithmConfig) | options_of(LoopConfig)
    tried |= {"init_from", "algorithm_arg"}  # They are constants that the user gives.
    tried |= {"aggregator_arg", "attack_arg"}  # So are these.
    tried |= {"client_weight_decay"}  # With it every client has an update, whose clip is tested.
    tried |= {name for name in options if name.partition("_")[0] in REFUSED_ALGORITHMS}
    tried |= {name for name in options if name.startswith("staleness_")}  # They need one of those.
    assert {name for name in options if options[name].defines_run} <= tried


@pytest.mark.parametrize("options", ALLOWED)
def test_a_client_with_no_update_leaves_no_trace(options, states_with):
    versions = np.zeros((2, 6)), np.zeros((300, 6)), np.zeros((0, 6)), np.full((9, 6), np.nan)
    small, large, empty, broken = states_with(versions, **PRIVATE | options)
    assert are_alike(small, large) and are_alike(empty, broken)
    # Under an adaptive clip it also casts a vote, which has noise of its own.
    assert are_alike(small, empty) != ("update_clip_quantile" in options)


@pytest.mark.parametrize("name", [name for name in ALGORITHMS if name not in REFUSED_ALGORITHMS])
def test_an_algorithm_leaves_no_trace_of_one_or_is_refused(name, states_with):
    options = {"algorithm": name, **PERSONAL.get(name, {})}
    try:
        test_a_client_with_no_update_leaves_no_trace(options, states_with)
    except fedsim.InputError as error:
        assert name not in ALLOWED_ALGORITHMS
        assert "Privacy would not cover" in str(error) or "does not go with" in str(error)


@pytest.mark.parametrize("name", [name for name in REFUSED if "_unit" in name or "time" in name])
def test_what_is_refused_would_leave_one(name, states_with):
    options = REFUSED[name] | {"client_weighting": "uniform"}
    small, large = states_with([np.zeros((2, 6)), np.zeros((300, 6))], **options)
    assert not are_alike(small[:18], large[:18])


def test_any_client_moves_the_weights_by_its_clipped_share_at_most(states_with):
    versions = np.zeros((0, 6)), np.random.default_rng(0).normal(0, 1e4, (300, 6))
    options = {"client_weight_decay": 0.1, "client_batch_size": -1}  # More steps would overflow.
    without, with_it = states_with(versions, rounds=1, **options, **PRIVATE)
    assert np.linalg.norm(with_it - without) == pytest.approx(0.05 / 6, rel=1e-4)


@pytest.mark.parametrize(
    "name, options",
    [*REFUSED.items(), *(("algorithm", {"algorithm": a}) for a in REFUSED_ALGORITHMS)],
)
def test_what_cannot_be_private_is_refused_by_name(name, options, train, tmp_path):
    with pytest.raises(fedsim.InputError, match=f"--{name}|--robust_fraction"):
        train(**PRIVATE | options)
    assert not list(tmp_path.iterdir())


SCALED = """
import fedsim
class build(fedsim.FedAvg):
    def server_update(self, change, extra, shared, weight):
        return [part * {} for part in change], shared
"""


def test_your_algorithm_is_given_only_public_counts(states_with, tmp_path):
    options = PRIVATE | {"algorithm": f"{tmp_path}/own.py:build"}
    versions = np.zeros((2, 6)), np.zeros((0, 6))
    (tmp_path / "own.py").write_text(SCALED.format("weight"))
    assert are_alike(*states_with(versions, **options))
    (tmp_path / "own.py").write_text(SCALED.format("self.setup.num_examples"))
    with pytest.raises(fedsim.InputError, match=r"not cover setup\.num_examples"):
        list(states_with(versions, **options))


def test_a_private_run_does_not_stop_for_what_its_clients_do(train, tmp_path):
    with pytest.raises(fedsim.DivergedError, match="round 7: every client"):
        train(model="2nn", client_learning_rate=1e30, total_rounds=7, **PRIVATE)
    assert list(tmp_path.glob("models/e/*.zip"))
