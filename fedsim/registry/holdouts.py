"""The examples on which two models meet: held out by one, and trained on by neither."""

import hashlib
from typing import NamedTuple

import numpy as np

from fedsim.data import scaling
from fedsim.data.corpus import Origin
from fedsim.data.groups import Groups

_HELD_OUT = ("test", "unseen_test")  # Validation examples may have chosen the model.


class Holdout(NamedTuple):
    origin: Origin
    groups: Groups

    @property
    def ids(self) -> list[str]:
        return list(self.origin.division.ids[self.groups.clients])

    def without(self, rows: np.ndarray) -> "Holdout":
        """Leaves out the rows for which `rows` is true, and any client that has no others."""
        owners = self.groups.owners()[~rows]
        return self._replace(groups=Groups.of(self.groups.rows[~rows], owners, np.unique(owners)))

    def without_clients(self, clients: np.ndarray) -> "Holdout":
        return self._replace(groups=self.groups.only(~clients))


def of_legs(first: Origin, second: Origin) -> tuple[Holdout, Holdout]:
    """Each model's own, such that no client and no example is in both.

    The games are the same whichever model is first.
    """
    if _rank(second) < _rank(first):
        return of_legs(second, first)[::-1]
    keys = _keys(first, second), _keys(second, first)
    trained = np.concatenate(
        [keys[i][origin.division.splits["train"].rows] for i, origin in enumerate((first, second))]
    )
    one, two = _own(first), _own(second)
    one = one.without(np.isin(keys[0][one.groups.rows], trained))
    two = two.without(np.isin(keys[1][two.groups.rows], trained))
    # Dealt clients have numbers for ids, which mean nothing in another corpus.
    if first.division.partition == second.division.partition == "natural":
        one, two = _each_client_once(one, two)

    # An example that is in both goes to a client who has no others, and otherwise in turn.
    ones, twos = keys[0][one.groups.rows], keys[1][two.groups.rows]
    in_both = np.isin(ones, twos)
    needed_by_one = _of_clients_with_no_others(one, in_both)
    needed_by_two = np.isin(ones, twos[_of_clients_with_no_others(two, np.isin(twos, ones))])
    its_turn = np.repeat(np.arange(len(one.groups.sizes)) % 2 == 0, one.groups.sizes)
    stays = np.where(needed_by_one == needed_by_two, its_turn, needed_by_one)
    one = one.without(in_both & ~stays)
    return one, two.without(np.isin(twos, keys[0][one.groups.rows]))


def _rank(origin: Origin) -> tuple[str, bytes, bytes]:
    """Orders two holdouts by their content."""
    groups = _own(origin).groups
    return origin.stored.digest, groups.rows.tobytes(), groups.sizes.tobytes()


def _each_client_once(one: Holdout, two: Holdout) -> tuple[Holdout, Holdout]:
    """A client of both plays where it has more examples, and otherwise in the legs in turn."""
    in_two = dict(zip(two.ids, two.groups.sizes.tolist(), strict=True))
    elsewhere = np.array([in_two.get(client, 0) for client in one.ids], int)
    is_tied = elsewhere == one.groups.sizes
    leaves = (elsewhere > one.groups.sizes) | (is_tied & (np.cumsum(is_tied) % 2 == 0))
    one = one.without_clients(leaves)
    return one, two.without_clients(_among(two.ids, one.ids))


def _of_clients_with_no_others(holdout: Holdout, rows: np.ndarray) -> np.ndarray:
    """Says for each row whether `rows` is true of all that its client has."""
    owners = holdout.groups.owners()
    return ~np.isin(owners, owners[~rows])


def _own(origin: Origin) -> Holdout:
    parts = [groups for name, groups in origin.division.splits.items() if name in _HELD_OUT]
    rows = np.concatenate([groups.rows for groups in parts])
    owners = np.concatenate([groups.owners() for groups in parts])
    return Holdout(origin, Groups.of(rows, owners, np.unique(owners)))


def _among(ids: list[str], others: list[str]) -> np.ndarray:
    known = set(others)
    return np.array([client in known for client in ids], bool)


def _keys(origin: Origin, other: Origin) -> np.ndarray:
    """A number for each stored row, which is equal for rows that are the same example.

    In one table, equal rows are different observations. Otherwise only the content can tell.
    """
    stored = origin.stored
    if stored.kind == "text":
        contents = map(str.encode, stored.strings("x"))
    elif stored.digest == other.stored.digest:
        return np.arange(stored.shapes["y"][1][0], dtype=np.uint64)
    else:
        ours, theirs = (side.stored.traits.get("columns", {}) for side in (origin, other))
        pairs = enumerate(zip(ours.values(), theirs.values(), strict=True))
        both = {str(i): sorted({*(a or ()), *(b or ())}) or None for i, (a, b) in pairs}
        contents = map(np.ndarray.tobytes, scaling.recoded(stored.array("x"), ours, both))
    digests = (hashlib.blake2b(content, digest_size=8).digest() for content in contents)
    return np.frombuffer(b"".join(digests), np.uint64)
