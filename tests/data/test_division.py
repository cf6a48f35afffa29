"""Held-out examples and clients."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim.base.errors import InputError
from fedsim.data.groups import Groups
from fedsim.data.partitions import PARTITIONS

EVERYTHING = {
    "validation_fraction": 0.2,
    "unseen_test_fraction": 0.2,
    "unseen_validation_fraction": 0.1,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Ten clients of 20 examples, each of which is its own row number."""
    folder, rows = tmp_path_factory.mktemp("division"), np.arange(200)
    np.savez(folder / "own.npz", x=rows, y=rows % 4, client=rows // 20)
    np.savez(folder / "pool.npz", x_train=rows, y_train=rows % 4, x_test=rows, y_test=rows % 4)
    parts = {"x_train": rows[:150], "x_test": rows[150:], "client_train": rows[:150] % 5}
    parts |= {"y_train": rows[:150] % 4, "y_test": rows[150:] % 4}
    np.savez(folder / "half.npz", **parts)
    np.savez(folder / "both.npz", **parts, client_test=rows[150:] % 5)
    return folder


def members(split):
    return {id: split.load(np.array([i]))[0][:, 0].tolist() for i, id in enumerate(split.ids)}


@pytest.mark.parametrize("partition", ["natural", *PARTITIONS])
@pytest.mark.parametrize("seed", range(3))
def test_each_example_is_in_one_split_and_unseen_clients_never_train(partition, seed, folder, load):
    dealt = {} if partition == "natural" else {"num_clients": 10}
    corpus = load(folder / "own.npz", partition=partition, seed=seed, **dealt, **EVERYTHING)
    splits = {name: members(split) for name, split in corpus.splits().items()}
    found = [row for split in splits.values() for rows in split.values() for row in rows]
    assert sorted(found) == list(range(200))
    assert splits["train"].keys() == splits["test"].keys() == splits["validation"].keys()
    apart = [set(splits[name]) for name in ("train", "unseen_test", "unseen_validation")]
    assert list(map(len, apart)) == [7, 2, 1] and len(set.union(*apart)) == 10


def test_by_default_a_tenth_of_each_clients_own_examples_is_for_test(folder, load):
    corpus = load(folder / "own.npz")
    assert list(corpus.splits()) == ["train", "test"]
    for client, rows in members(corpus.test).items():
        assert [row // 20 for row in rows] == [int(client)] * 2


def test_asking_for_validation_leaves_the_test_set_as_it_was(folder, load):
    before, after = (load(folder / "own.npz", validation_fraction=share) for share in (0, 0.3))
    assert members(before.test) == members(after.test)


def test_the_digest_follows_the_division(folder, load):
    digests = [load(folder / "own.npz", seed=seed).digest for seed in (0, 0, 1)]
    assert digests[0] == digests[1] != digests[2]


def test_a_pooled_test_set_follows_each_clients_classes(folder, load):
    corpus = load(folder / "pool.npz", partition="shards", num_clients=10)
    for client in np.arange(10)[:, None]:
        assert sorted(corpus.test.load(client)[1]) == sorted(corpus.train.load(client)[1])


@pytest.mark.parametrize("dealt", [{}, {"partition": "iid", "num_clients": 5}])
def test_pooled_parts_are_split_anew_within_each_client(dealt, folder, load):
    corpus = load(folder / "both.npz", pool_splits=True, test_fraction=0.5, **dealt)
    train, test = members(corpus.train), members(corpus.test)
    assert sorted(row for client in train for row in train[client] + test[client]) == [*range(200)]
    for client in train:
        assert len(train[client]) == len(test[client]) == 20
        assert min(test[client]) < 150 <= max(train[client])
        assert dealt or {row % 5 for row in train[client] + test[client]} == {int(client)}


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("pool", {"partition": "natural"}, "names no clients"),
        ("pool", {"test_fraction": 0.2}, "has a test part"),
        ("own", {"pool_splits": True}, "has only one part"),
        ("half", {"pool_splits": True}, "the test part names no clients"),
        ("pool", {"num_clients": 201}, "at most 200"),
        ("pool", {"sequence_length": 5}, "would be ignored"),
        ("own", {"num_clients": 5}, "has its own clients"),
        ("own", {"unseen_test_fraction": 0.99}, "leaves none of the 10 clients"),
        ("own", {"partition": "iid", "num_clients": 200}, "No examples are left for the test"),
    ],
)
def test_a_division_that_cannot_be_made_is_refused(file, options, message, folder, load):
    with pytest.raises(InputError, match=message):
        load(folder / f"{file}.npz", **options)


@given(
    sizes=st.lists(st.integers(0, 30), min_size=1).map(np.array),
    fraction=st.floats(0.01, 0.99),
    seed=st.integers(0, 99),
)
def test_holding_out_takes_a_clients_share_but_never_its_last_row(sizes, fraction, seed):
    groups = Groups(np.arange(len(sizes)), sizes, np.arange(sizes.sum()))
    kept, held = groups.hold_out(fraction, np.random.default_rng(seed))
    assert (np.abs(held.sizes - fraction * sizes) <= 1).all()
    assert ((kept.sizes > 0) == (sizes > 0)).all()
    for own, *parts in zip(groups.by_client(), kept.by_client(), held.by_client(), strict=True):
        assert sorted(np.concatenate(parts)) == own.tolist()


@given(owners=st.lists(st.sampled_from([0, 2, 3, 70_000])).map(lambda v: np.array(v, np.int32)))
def test_grouping_keeps_each_clients_rows_in_order(owners):
    rows, clients = np.arange(len(owners))[::-1], np.array([0, 1, 2, 3, 70_000])
    groups = Groups.of(rows, owners, clients)
    assert [own.tolist() for own in groups.by_client()] == [
        rows[owners == client].tolist() for client in clients
    ]
