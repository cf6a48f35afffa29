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
_DEFAULT_CLIENTS = 100
_FEWEST_EXAMPLES = 5  # By default, no client is so small that it has nothing to hold out.


class Division(NamedTuple):
    """The rows of a stored corpus, by split and by client."""

    partition: str
    ids: Texts  # Of all clients. Each split's `clients` are indices into these.
    splits: dict[str, Groups]


def divide(stored: Stored, y: np.ndarray | None, config: CorpusConfig) -> Division:
    """Gives every row a client and a split. `y` holds the stored labels, or is None for text."""
    splits = {name: stored.groups(name) for name in stored.splits}
    partition = _choose_partition(stored, config)
    is_natural = partition == "natural"
    if config.pool_splits:
        splits = {"train": _pooled(stored, splits, is_natural)}
    to_deal = [name for name in splits if not (is_natural and stored.splits[name]["clients"])]
    labels = classes_of(stored, y) if to_deal else np.empty(0)
    if is_natural:
        ids = stored.strings("ids")
    else:
        splits["train"] = _deal(splits["train"].rows, labels, partition, config)
        ids = Texts.of(map(str, range(len(splits["train"].clients))))
    for name in to_deal:
        if name != "train":
            rng = seeds.generator(config.seed, f"follow/{name}")
            splits[name] = _deal_like(splits["train"], splits[name].rows, labels, rng)
    _hold_out_clients(splits, config)
    _hold_out_examples(splits, config)
    _refuse_empty(splits)
    return Division(partition, ids, splits)


def has_one_label(stored: Stored) -> bool:
    """Returns whether each example has one class or one number, by which it can be dealt."""
    return "y" in stored.shapes and len(stored.shapes["y"][1]) == 1


def classes_of(stored: Stored, y: np.ndarray | None) -> np.ndarray:
    """Returns the class of each row, for partitions. A regression target's class is its decile."""
    if y is None or not has_one_label(stored):
        return np.zeros(sum(counts["examples"] for counts in stored.splits.values()), np.int32)
    if stored.kind == "regression":
        deciles = np.quantile(y, np.arange(1, 10) / 10)
        return deciles.searchsorted(y)
    return y


def _choose_partition(stored: Stored, config: CorpusConfig) -> str:
    has_clients = stored.splits["train"]["clients"] > 0
    partition = config.partition or ("natural" if has_clients else "iid")
    if partition != "natural":
        if not has_one_label(stored) and PARTITIONS[partition].needs_labels:
            usable = [name for name, other in PARTITIONS.items() if not other.needs_labels]
            problem = "needs labels. For text, use"
            if stored.kind != "text":
                problem = f"needs one label an example, and this {stored.kind} task has more. Use"
            raise InputError(f"--partition={partition} {problem} natural or {' or '.join(usable)}.")
        return partition
    if not has_clients:
        raise InputError(
            "--partition=natural: the data names no clients. Set --client_column or --client_ids, "
            f"or --partition={'|'.join(PARTITIONS)}."
        )
    for name in ("num_clients", "size_skew"):
        if getattr(config, name):
            raise InputError(
                f"--{name} would be ignored: the data has its own clients. Remove it, or deal "
                "the examples anew with --partition=iid."
            )
    return partition


def _pooled(stored: Stored, splits: dict[str, Groups], is_natural: bool) -> Groups:
    """Returns the rows of all splits as one. The data's own clients keep their own rows."""
    if len(splits) == 1:
        raise InputError("--pool_splits would be ignored: the data has only one part. Remove it.")
    rows = np.concatenate([groups.rows for groups in splits.values()])
    if not is_natural:
        return Groups(np.zeros(1, np.int64), np.array([len(rows)]), rows)
    for name in splits:
        if not stored.splits[name]["clients"]:
            raise InputError(
                f"--pool_splits: the {name} part names no clients, so its examples have none to "
                f"join. Remove the flag, or deal them all with --partition={'|'.join(PARTITIONS)}."
            )
    owners = np.concatenate([groups.owners() for groups in splits.values()])
    return Groups.of(rows, owners, np.unique(owners))


def _deal(rows: np.ndarray, labels: np.ndarray, partition: str, config: CorpusConfig) -> Groups:
    """Deals the training rows to new clients."""
    default_clients = min(_DEFAULT_CLIENTS, max(1, len(rows) // _FEWEST_EXAMPLES))
    num_clients = config.num_clients or default_clients
    if num_clients > len(rows):
        raise InputError(f"--num_clients must be at most {len(rows)}, the number of examples.")
    rows = np.sort(rows)
    sizes_rng = seeds.generator(config.seed, "sizes")
    client_sizes = sizes.draw(len(rows), num_clients, config.size_skew, sizes_rng)
    rng = seeds.generator(config.seed, "partition")
    owners = PARTITIONS[partition].deal(labels[rows], client_sizes, config, rng)
    return Groups.of(rows, owners, np.arange(num_clients))


def _deal_like(
    train: Groups, rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> Groups:
    """Deals held-out rows to the training clients, each of which keeps its mix of classes."""
    rows = np.sort(rows)
    owners = sizes.follow(labels[train.rows], train.owners(), labels[rows], rng)
    return Groups.of(rows, owners, train.clients)


def _hold_out_clients(splits: dict[str, Groups], config: CorpusConfig) -> None:
    """Adds the unseen splits. A held-out client takes all its examples with it."""
    fractions = {
        "unseen_test": config.unseen_test_fraction,
        "unseen_validation": config.unseen_validation_fraction,
    }
    if not any(fractions.values()):
        return
    seen_splits = list(splits)
    train = splits["train"]
    remaining = seeds.generator(config.seed, "unseen").permutation(train.clients[train.sizes > 0])
    total = len(remaining)
    for name, fraction in fractions.items():
        if not fraction:
            continue
        chosen, remaining = np.split(remaining, [max(1, round(fraction * total))])
        if not len(remaining):
            raise InputError(f"--{name}_fraction leaves none of the {total} clients to train.")
        taken = []
        for split in seen_splits:
            is_leaving = np.isin(splits[split].clients, chosen)
            taken.append(splits[split].only(is_leaving))
            splits[split] = splits[split].only(~is_leaving)
        rows = np.concatenate([groups.rows for groups in taken])
        owners = np.concatenate([groups.owners() for groups in taken])
        splits[name] = Groups.of(rows, owners, np.sort(chosen))


def _hold_out_examples(splits: dict[str, Groups], config: CorpusConfig) -> None:
    """Moves training examples to a test and a validation split, where the data has none."""
    for name, default in (("test", DEFAULT_TEST_FRACTION), ("validation", 0)):
        given = getattr(config, f"{name}_fraction")
        if name in splits and given:
            raise InputError(
                f"--{name}_fraction would be ignored: the data has a {name} part. Remove it, or "
                "add --pool_splits."
            )
        fraction = given or default
        if name not in splits and fraction:
            rng = seeds.generator(config.seed, f"holdout/{name}")
            splits["train"], splits[name] = splits["train"].hold_out(fraction, rng)


def _refuse_empty(splits: dict[str, Groups]) -> None:
    for name, groups in splits.items():
        if not len(groups.rows):
            raise InputError(
                f"No examples are left for the {name} split. A client needs two to spare one: "
                "give --test_data, hold out fewer clients, or pool them with --partition=iid "
                "and a small --num_clients."
            )
