import dp_accounting
import numpy as np
import pytest
from scipy.special import comb

from fedsim import InputError
from fedsim.algorithms.aggregation.privacy import Accountant
from fedsim.training import cohort_sampling
from tests.support import config_of, corpus_of, results_of, train_rounds, weights_of


def epsilon_by_hand(q, z, rounds, delta):
    """Mironov et al. (2019) at whole orders, converted as by Canonne et al. (2020)."""
    bounds = []
    for a in range(2, 30):
        k = np.arange(a + 1)
        moment = comb(a, k) * (1 - q) ** (a - k) * q**k * np.exp((k * k - k) / (2 * z * z))
        spent = rounds * np.log(moment.sum()) / (a - 1)
        bounds.append(spent + np.log1p(-1 / a) - np.log(delta * a) / (a - 1))
    return min(bounds)


def test_epsilon_is_that_of_the_sampled_gaussian_mechanism():
    privacy = Accountant(config_of(update_clip=1, noise_multiplier=1.5), 0.05, 100)
    for rounds in (1, 30, 500):
        assert privacy.epsilon(rounds) == pytest.approx(
            epsilon_by_hand(0.05, 1.5, rounds, 1e-5), 0.01
        )
    event = dp_accounting.PoissonSampledDpEvent(0.05, dp_accounting.GaussianDpEvent(1.5))
    whole = dp_accounting.rdp.RdpAccountant().compose(event, 500)
    assert privacy.epsilon(500) == pytest.approx(whole.get_epsilon(1e-5))


def test_cohorts_are_drawn_as_the_accountant_assumes():
    present = np.zeros((4000, 20))
    for number, row in enumerate(present):
        row[cohort_sampling.poisson_sample(0, number, 20, 0.25)] = 1
    assert present.mean(0) == pytest.approx(0.25, abs=0.03)
    assert np.cov(present.T) == pytest.approx(0.25 * 0.75 * np.eye(20), abs=0.012)


@pytest.mark.parametrize("quantile, multiplier", [(None, 2), (0.5, (2**-2 - 4**-2) ** -0.5)])
def test_noise_has_the_accounted_size_even_if_nobody_comes(quantile, multiplier):
    options = {"update_clip": 0.5, "update_clip_quantile": quantile, "noise_multiplier": 2}
    trainer, [state], _ = train_rounds(corpus_of(shape=(3000,)), 0, model="linear", **options)
    states = [state]
    for _ in range(2):
        states.append(trainer.train(states[-1], np.array([], int))[0])
    first, second = np.diff([weights_of(state)[0].ravel() for state in states], axis=0)
    assert first.std() == pytest.approx(multiplier * 0.5 / 5, rel=0.03)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05


def test_a_target_epsilon_is_spent_by_the_last_round_and_fixes_the_length(train):
    options = {"update_clip": 0.1, "target_epsilon": 2, "client_dropout_rate": 0.3}
    table = train(total_rounds=30, rounds_per_eval=30, **options).results[1:]
    assert table["privacy/epsilon"].is_monotonic_increasing
    assert 1.99 < table["privacy/epsilon"].iloc[-1] <= 2
    drawn = table["clients/trained"] + table["clients/dropped"]
    assert drawn.nunique() > 3 and drawn.mean() == pytest.approx(10, abs=1.5)
    assert table["clients/dropped"].sum() / drawn.sum() == pytest.approx(0.3, abs=0.08)
    with pytest.raises(InputError, match="--total_rounds was 30"):
        train(total_rounds=40, rounds_per_eval=30, resume=True, **options)


@pytest.mark.parametrize(
    "options, rate, words",
    [
        ({"noise_multiplier": 1e9}, 0.1, "epsilon of 0.*Lower --noise_multiplier"),
        ({"noise_multiplier": 1e200}, 0.1, "Lower --noise_multiplier"),
        ({"noise_multiplier": 1e-200}, 0.1, "no finite epsilon.*Raise --noise_multiplier"),
        ({"noise_multiplier": 1e-200}, 1.0, "no finite epsilon.*Raise --noise_multiplier"),
        ({"noise_multiplier": 5, "privacy_delta": 0.99}, 0.1, "lower --privacy_delta"),
        ({"target_epsilon": 1e-9}, 0.5, "--target_epsilon"),
    ],
)
def test_settings_beyond_the_accountant_get_a_message(options, rate, words, caplog):
    with pytest.raises(InputError, match=words):
        Accountant(config_of(update_clip=1, **options), rate, 10)
    assert not caplog.records


def test_a_run_prints_its_epsilon_and_what_that_takes_for_public(cli, tmp_path):
    flags = "--update_clip=1", "--noise_multiplier=1.5", "--total_rounds=2", "--scaling=standard"
    printed = cli("train", "--exp_name=e", "--model=linear", *flags)
    epsilon = results_of(tmp_path)["privacy/epsilon"].iloc[-1]
    assert printed.count(f"epsilon {epsilon:.4g} at delta 1e-05") == 2
    assert "noise multiplier of 1.5" in printed and "deviations of --scaling" in printed
