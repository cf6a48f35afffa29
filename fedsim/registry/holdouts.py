"""The examples on which two models meet: held out by one, and trained on by neither."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fedsim.data import scaling
from fedsim.data.corpus import Origin
from fedsim.data.groups import Groups

_HELD_OUT_SPLITS = ("test", "unseen_test")  # Validation examples may have chosen the model.


class Holdout(NamedTuple):
    """Some rows of a stored corpus, grouped by client."""

    origin: Origin
    groups: Groups

    @property
    def ids(self) -> list[str]:
        """The ids of its clients."""
        return list(self.origin.division.ids[self.groups.clients])

    def without_rows(self, is_removed: np.ndarray) -> "Holdout":
        """Leaves out some rows, and any client that has no others."""
        rows = self.groups.rows[~is_removed]
        owners = self.groups.owners()[~is_removed]
        return Holdout(self.origin, Groups.of(rows, owners, np.unique(owners)))

    def without_clients(self, is_removed: np.ndarray) -> "Holdout":
        """Leaves out some clients, with all their rows."""
        return Holdout(self.origin, self.groups.only(~is_removed))


def of_legs(
    first: Origin, second: Origin, were_chosen: tuple[bool, bool] = (False, False)
) -> tuple[Holdout, Holdout]:
    """Returns each model's own holdout, such that no client and no example is in both.

    `were_chosen` says of each model whether its validation examples chose it, as they choose
    `E:best`. They then count as trained on. The result is the same whichever model is first.
    """
    if _sort_key(second) < _sort_key(first):
        of_second, of_first = of_legs(second, first, were_chosen[::-1])
        return of_first, of_second

    first_keys = _example_keys(first, other=second)
    second_keys = _example_keys(second, other=first)
    trained_by_first = first_keys[_rows_used(first, were_chosen[0])]
    trained_by_second = second_keys[_rows_used(second, were_chosen[1])]
    trained = np.concatenate([trained_by_first, trained_by_second])

    one = _whole_holdout(first)
    two = _whole_holdout(second)
    one = one.without_rows(np.isin(first_keys[one.groups.rows], trained))
    two = two.without_rows(np.isin(second_keys[two.groups.rows], trained))
    # Dealt clients have numbers for ids, which mean nothing in another corpus.
    if first.division.partition == second.division.partition == "natural":
        one, two = _each_client_once(one, two)
    return _each_example_once(one, first_keys[one.groups.rows], two, second_keys[two.groups.rows])


def _rows_used(origin: Origin, was_chosen: bool) -> np.ndarray:
    names = ("train", "validation", "unseen_validation") if was_chosen else ("train",)
    splits = origin.division.splits
    return np.concatenate([groups.rows for name, groups in splits.items() if name in names])


def _whole_holdout(origin: Origin) -> Holdout:
    splits = [groups for name, groups in origin.division.splits.items() if name in _HELD_OUT_SPLITS]
    rows = np.concatenate([groups.rows for groups in splits])
    owners = np.concatenate([groups.owners() for groups in splits])
    return Holdout(origin, Groups.of(rows, owners, np.unique(owners)))


def _sort_key(origin: Origin) -> tuple[str, bytes, bytes]:
    """Orders two holdouts by their content."""
    groups = _whole_holdout(origin).groups
    return origin.stored.digest, groups.rows.tobytes(), groups.sizes.tobytes()


def _each_client_once(one: Holdout, two: Holdout) -> tuple[Holdout, Holdout]:
    """Keeps a client of both where it has more examples. Tied clients go to each in turn."""
    size_in_two = dict(zip(two.ids, two.groups.sizes.tolist(), strict=True))
    other_sizes = np.array([size_in_two.get(client, 0) for client in one.ids], int)
    is_tied = other_sizes == one.groups.sizes
    is_every_second_tie = is_tied & (np.cumsum(is_tied) % 2 == 0)
    one = one.without_clients((other_sizes > one.groups.sizes) | is_every_second_tie)
    kept_in_one = set(one.ids)
    two = two.without_clients(np.array([client in kept_in_one for client in two.ids], bool))
    return one, two


def _each_example_once(
    one: Holdout, one_keys: np.ndarray, two: Holdout, two_keys: np.ndarray
) -> tuple[Holdout, Holdout]:
    """Keeps an example of both with a client who has no others, and otherwise in each in turn.

    The keys are those of each holdout's rows. All the masks here are over the rows of `one`.
    """
    is_shared = np.isin(one_keys, two_keys)
    is_needed_in_one = _client_has_no_others(one, is_shared)
    keys_needed_in_two = two_keys[_client_has_no_others(two, np.isin(two_keys, one_keys))]
    is_needed_in_two = np.isin(one_keys, keys_needed_in_two)
    sizes = one.groups.sizes
    is_of_even_client = np.repeat(np.arange(len(sizes)) % 2 == 0, sizes)
    stays = np.where(is_needed_in_one == is_needed_in_two, is_of_even_client, is_needed_in_one)
    leaves = is_shared & ~stays
    return one.without_rows(leaves), two.without_rows(np.isin(two_keys, one_keys[~leaves]))


def _client_has_no_others(holdout: Holdout, is_marked: np.ndarray) -> np.ndarray:
    """Says for each row whether all the rows of its client are marked."""
    owners = holdout.groups.owners()
    return ~np.isin(owners, owners[~is_marked])


def _example_keys(origin: Origin, other: Origin) -> np.ndarray:
    """Returns a number for each stored row, which is equal for the same example in `other`.

    In one table, equal rows are different observations. Otherwise only the content can tell.
    """
    stored = origin.stored
    if stored.kind == "text" or (stored.has_texts and stored.digest != other.stored.digest):
        return _digests(text.encode() for text in stored.strings("x"))
    if stored.digest == other.stored.digest:
        _, label_shape = stored.shapes["y"]
        return np.arange(label_shape[0], dtype=np.uint64)

    # Each table numbers the words of a column in its own way, so both are recoded to one.
    columns = stored.traits.get("columns", {})
    other_columns = other.stored.traits.get("columns", {})
    common_columns = {}
    pairs = zip(columns.values(), other_columns.values(), strict=True)
    for index, (words, other_words) in enumerate(pairs):
        all_words = sorted({*(words or ()), *(other_words or ())})
        common_columns[str(index)] = all_words or None  # A column of numbers has no words.
    rows = scaling.recoded(stored.array("x"), columns, common_columns)
    return _digests(row.tobytes() for row in rows)


def _digests(contents: Iterable[bytes]) -> np.ndarray:
    digests = (hashlib.blake2b(content, digest_size=8).digest() for content in contents)
    return np.frombuffer(b"".join(digests), np.uint64)
