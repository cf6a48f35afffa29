"""What holds of every partition in PARTITIONS, and what each is for."""

import pkgutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim.base.errors import InputError
from fedsim.data import partitions
from fedsim.data.config import CorpusConfig
from fedsim.data.partitions import PARTITIONS, sizes

LABELS = st.lists(st.sampled_from([0, 0, 0, 1, 2, 7]), min_size=20, max_size=200).map(np.array)
SEEDS = st.integers(0, 99)


def deal(name, labels, clients, seed=0, **options):
    rng = np.random.default_rng(seed)
    shares = sizes.draw(len(labels), clients, options.get("size_skew", 0), rng)
    config = CorpusConfig(partition=name, **options)
    return PARTITIONS[name].deal(labels, shares, config, rng), shares


def mixes(owners, labels):
    counts = np.zeros((owners.max() + 1, labels.max() + 1))
    np.add.at(counts, (owners, labels), 1)
    return counts / counts.sum(axis=1, keepdims=True)


def test_every_file_of_the_folder_is_in_the_table():
    files = {module.name for module in pkgutil.iter_modules(partitions.__path__)} - {"sizes"}
    listed = {partition.module for partition in PARTITIONS.values()}
    assert files == listed, "Give each partition a line in PARTITIONS, in partitions/__init__.py."


@pytest.mark.parametrize("name", PARTITIONS)
@given(labels=LABELS, clients=st.integers(1, 10), seed=SEEDS)
def test_every_example_gets_a_client_and_no_client_is_empty(name, labels, clients, seed):
    owners, _ = deal(name, labels, clients, seed)
    counts = np.bincount(owners)
    assert (len(owners), len(counts)) == (len(labels), clients)
    assert counts.min() > 0


@pytest.mark.parametrize("name", PARTITIONS)
def test_clients_get_their_sizes_or_else_size_skew_is_refused(name):
    labels = np.arange(200) % 5
    if PARTITIONS[name].keeps_sizes:
        owners, shares = deal(name, labels, 10, size_skew=1.0)
        assert np.bincount(owners).tolist() == shares.tolist(), "Set keeps_sizes=False."
    else:
        with pytest.raises(InputError, match="--size_skew would be ignored"):
            deal(name, labels, 10, size_skew=1.0)


@pytest.mark.parametrize("name", ["iid", "shards", "dirichlet"])
@given(labels=LABELS, clients=st.integers(1, 10), seed=SEEDS)
def test_by_default_clients_are_even(name, labels, clients, seed):
    owners, _ = deal(name, labels, clients, seed)
    assert np.ptp(np.bincount(owners)) <= 2


@pytest.mark.parametrize("name", PARTITIONS)
def test_the_seed_alone_decides(name):
    first, again, other = (deal(name, np.arange(200) % 5, 10, seed)[0] for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any()


def test_shards_give_mcmahans_two_classes_a_client():
    labels = np.random.default_rng(0).permutation(6000) % 10
    classes = np.count_nonzero(mixes(deal("shards", labels, 100)[0], labels), axis=1)
    assert classes.max() == 2 and classes.mean() > 1.7


def test_more_shards_than_examples_are_refused():
    with pytest.raises(InputError, match="10 examples cannot fill 12 shards"):
        deal("shards", np.arange(10), 6)


@given(labels=LABELS, exponent=st.integers(-320, 308), skew=st.floats(0, 10), seed=SEEDS)
@pytest.mark.filterwarnings("error")
def test_dirichlet_fills_each_client_exactly_at_any_alpha(labels, exponent, skew, seed):
    options = {"dirichlet_alpha": 10.0**exponent, "size_skew": skew}
    owners, shares = deal("dirichlet", labels, 7, seed, **options)
    assert np.bincount(owners).tolist() == shares.tolist()


@pytest.mark.parametrize("alpha", [1e-9, 0.1, 1, 100])
def test_dirichlet_mixes_vary_as_a_dirichlet_multinomial_does(alpha):
    classes, size = 5, 50
    labels = np.arange(2000 * size) % classes
    owners, _ = deal("dirichlet", labels, 2000, dirichlet_alpha=alpha)
    early = mixes(owners, labels)[:1500]  # Before any class runs out.
    total, share = classes * alpha, 1 / classes
    expected = share * (1 - share) / size * (size + total) / (1 + total)
    assert early.var() == pytest.approx(expected, rel=0.07)


@pytest.mark.parametrize("skew", [0.5, 1.5])
def test_sizes_are_log_normal(skew):
    drawn = sizes.draw(10**8, 5000, skew, np.random.default_rng(0))
    assert drawn.sum() == 10**8
    assert np.log(drawn).std() == pytest.approx(skew, rel=0.05)


@pytest.mark.parametrize("alpha", [0.1, 1, 100])
def test_dirichlet_over_clients_shares_each_class_as_a_dirichlet_does(alpha):
    clients, labels = 8, np.arange(400 * 1000) % 400
    owners, _ = deal("dirichlet", labels, clients, dirichlet_alpha=alpha, dirichlet_over="clients")
    shares = mixes(labels, owners)
    expected = np.random.default_rng(1).dirichlet([alpha] * clients, 20_000)
    assert shares.std() == pytest.approx(expected.std(), rel=0.05)
    assert shares.mean(0) == pytest.approx(1 / clients, abs=0.04)


@given(labels=LABELS, exponent=st.integers(-320, 308), clients=st.integers(1, 20), seed=SEEDS)
@pytest.mark.filterwarnings("error")
def test_dirichlet_over_clients_leaves_nobody_empty(labels, exponent, clients, seed):
    options = {"dirichlet_alpha": 10.0**exponent, "dirichlet_over": "clients"}
    owners, _ = deal("dirichlet", labels, clients, seed, **options)
    assert set(owners) == set(range(clients))


@pytest.mark.parametrize("balancing", [True, False])
def test_with_balancing_a_client_of_the_mean_size_gets_no_further_class(balancing):
    labels = np.arange(5000) % 10
    options = {"dirichlet_over": "clients", "dirichlet_balancing": balancing}
    owners, _ = deal("dirichlet", labels, 20, dirichlet_alpha=0.3, **options)
    counts = np.zeros((20, 10))
    np.add.at(counts, (owners, labels), 1)
    was_full = counts.cumsum(axis=1) - counts >= 250
    assert was_full.any()
    assert counts[was_full].any() != balancing
