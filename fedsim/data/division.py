"""Dividing a stored corpus among clients and splits. Only row numbers move, never examples."""

from typing import NamedTuple

import numpy as np

from fedsim.base import seeds
from fedsim.base.errors import InputError
from fedsim.data.config import CorpusConfig
from fedsim.data.groups import Groups
from fedsim.data.partitions import PARTITIONS, sizes
from fedsim.data.store.arrays import Texts
from fedsim.data.store.stored import Stored

DEFAULT_TEST_FRACTION = 0.1


class Division(NamedTuple):
    partition: str
    ids: Texts
    splits: dict[str, Groups]


def divide(stored: Stored, y: np.ndarray | None, config: CorpusConfig) -> Division:
    splits = {name: stored.groups(name) for name in stored.splits}
    scheme = _scheme(stored, config)
    homeless = [n for n in splits if scheme != "natural" or not stored.splits[n]["clients"]]
    labels = classes_of(stored, y) if homeless else np.empty(0)
    if scheme == "natural":
        ids = stored.strings("ids")
    else:
        splits["train"] = _deal(splits["train"].rows, labels, scheme, config)
        ids = Texts.of(map(str, range(len(splits["train"].clients))))
    train = splits["train"]
    for name in (name for name in homeless if name != "train"):
        rows, rng = np.sort(splits[name].rows), seeds.generator(config.seed, f"follow/{name}")
        owners = sizes.follow(labels[train.rows], train.owners(), labels[rows], rng)
        splits[name] = Groups.of(rows, owners, train.clients)
    _hold_out_clients(splits, config)
    _hold_out_examples(splits, config)
    for name, groups in splits.items():
        if not len(groups.rows):
            raise InputError(
                f"No examples are left for the {name} split. A client needs two to spare one: "
                "give --test_data, hold out fewer clients, or pool them with --partition=iid "
                "and a small --num_clients."
            )
    return Division(scheme, ids, splits)


def classes_of(stored: Stored, y: np.ndarray | None) -> np.ndarray:
    """The labels that partitions go by. Regression targets count in tenths of their order."""
    if y is None:
        return np.zeros(stored.shapes["x/lengths"][1], np.int32)
    if stored.kind == "regression":
        return np.quantile(y, np.arange(1, 10) / 10).searchsorted(y)
    return y


def _scheme(stored: Stored, config: CorpusConfig) -> str:
    has_clients = stored.splits["train"]["clients"] > 0
    scheme = config.partition or ("natural" if has_clients else "iid")
    if scheme == "natural" and not has_clients:
        raise InputError(
            "--partition=natural: the data names no clients. Set --client_column or --client_ids, "
            f"or --partition={'|'.join(PARTITIONS)}."
        )
    for name in ("num_clients", "size_skew"):
        if scheme == "natural" and getattr(config, name):
            raise InputError(
                f"--{name} would be ignored: the data has its own clients. Remove it, or deal "
                "the examples anew with --partition=iid."
            )
    if stored.kind == "text" and scheme not in ("natural", "iid"):
        raise InputError(f"--partition={scheme} needs labels. For text, use natural or iid.")
    return scheme


def _deal(rows: np.ndarray, labels: np.ndarray, scheme: str, config: CorpusConfig) -> Groups:
    # By default no client is so small that it has nothing to hold out.
    clients = config.num_clients or min(100, max(1, len(rows) // 5))
    if clients > len(rows):
        raise InputError(f"--num_clients must be at most {len(rows)}, the number of examples.")
    rows = np.sort(rows)
    shares = sizes.draw(len(rows), clients, config.size_skew, seeds.generator(config.seed, "sizes"))
    rng = seeds.generator(config.seed, "partition")
    return Groups.of(
        rows, PARTITIONS[scheme](labels[rows], shares, config, rng), np.arange(clients)
    )


def _hold_out_clients(splits: dict[str, Groups], config: CorpusConfig) -> None:
    fractions = {
        "unseen_test": config.unseen_test_fraction,
        "unseen_validation": config.unseen_validation_fraction,
    }
    if not any(fractions.values()):
        return
    train, own = splits["train"], list(splits)
    pool = seeds.generator(config.seed, "unseen").permutation(train.clients[train.sizes > 0])
    total = len(pool)
    for name, fraction in ((n, f) for n, f in fractions.items() if f):
        chosen, pool = np.split(pool, [max(1, round(fraction * total))])
        if not len(pool):
            raise InputError(f"--{name}_fraction leaves none of the {total} clients to train.")
        taken = []
        for split in own:  # A held-out client takes all its examples with it.
            leaving = np.isin(splits[split].clients, chosen)
            taken.append(splits[split].only(leaving))
            splits[split] = splits[split].only(~leaving)
        rows = np.concatenate([groups.rows for groups in taken])
        owners = np.concatenate([groups.owners() for groups in taken])
        splits[name] = Groups.of(rows, owners, np.sort(chosen))


def _hold_out_examples(splits: dict[str, Groups], config: CorpusConfig) -> None:
    for name, default in (("test", DEFAULT_TEST_FRACTION), ("validation", 0)):
        fraction = getattr(config, f"{name}_fraction")
        if name in splits and fraction:
            raise InputError(f"--{name}_fraction would be ignored: the data has a {name} part.")
        if name not in splits and (fraction := fraction or default):
            rng = seeds.generator(config.seed, f"holdout/{name}")
            splits["train"], splits[name] = splits["train"].hold_out(fraction, rng)
