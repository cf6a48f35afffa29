import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from fedsim.registry.ratings import PRIOR_DEVIATION, Ratings
from fedsim.registry.ratings_db import Result

IDS = list("abcde")


def chance(gap):
    return 1 / (1 + 10 ** (-gap / 400))


def season(truth, rng, games=40):
    pairs = itertools.combinations(range(len(truth)), 2)
    wins = ((a, b, rng.binomial(games, chance(truth[a] - truth[b]))) for a, b in pairs)
    return [Result(IDS[a], IDS[b], won, games - won, 0) for a, b, won in wins]


def test_ratings_are_the_mode_of_the_posterior_and_an_unbeaten_models_is_finite():
    results = [Result("a", "b", 30, 0, 0), Result("b", "c", 6, 3, 4), Result("c", "a", 0, 9, 0)]

    def cost(points):
        by_id, total = (
            dict(zip("abc", points, strict=True)),
            sum(points**2) / 2 / PRIOR_DEVIATION**2,
        )
        for first, second, wins, losses, draws in results:
            p = chance(by_id[first] - by_id[second])
            total -= (wins + draws / 2) * np.log(p) + (losses + draws / 2) * np.log(1 - p)
        return total

    expected = optimize.minimize(cost, [100, 0, -100], method="Nelder-Mead", tol=1e-10).x
    ratings = Ratings(IDS[:3], results)
    assert ratings.values == pytest.approx(1500 + expected, abs=0.05)
    assert np.isfinite(ratings.margins).all()


def test_intervals_cover_the_truth_as_often_as_they_say():
    rng, truth = np.random.default_rng(0), np.array([-200, -100, 0, 50, 250])
    fits = [Ratings(IDS, season(truth, rng)) for _ in range(150)]
    covered = [abs(fit.values - 1500 - truth) < fit.margins for fit in fits]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def test_the_most_informative_pairs_are_even_and_uncertain():
    results = [Result("a", "b", 50, 50, 0), Result("b", "c", 52, 48, 0), Result("c", "d", 99, 1, 0)]
    ratings = Ratings(IDS, results)
    worth = ratings.information()
    assert worth[0, 4] > worth[0, 2] > worth[0, 1]
    assert ratings.groups.tolist() == [0, 0, 0, 0, 1]


def test_a_tournament_ranks_a_learning_runs_generations(train, cli, tmp_path):
    train(experiment_name="=e", total_rounds=12, rounds_per_model=3, num_clients=20)
    assert "Played 4.\n" in cli("match", "--tournament=4")
    assert "Played 2. No pair is left" in cli("match", "--tournament=9", "=e")
    assert "=e:4" in cli("ratings").splitlines()[2]
    table = pd.read_csv(tmp_path / "ratings.csv")
    assert table.generation.tolist() == [4, 3, 2, 1] and set(table.run) == {"'=e"}
    assert (table.matches == 3).all() and (table.low < table.rating).all()
    assert (tmp_path / "ratings.png").read_bytes().startswith(b"\x89PNG")
