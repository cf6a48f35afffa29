"""`ratings.db`: every match and its games, each once, however many processes write."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fedsim.base.errors import caused_by, later_format
from fedsim.registry.matches import Game, Pair, Tally

FORMAT_VERSION = 1

_SECONDS_TO_WAIT = 120
_SCHEMA = (
    """CREATE TABLE models (id TEXT PRIMARY KEY, run TEXT NOT NULL, generation INTEGER NOT NULL,
        name TEXT NOT NULL, round_num INTEGER NOT NULL)""",
    """CREATE TABLE matches (number INTEGER PRIMARY KEY, first TEXT NOT NULL REFERENCES models,
        second TEXT NOT NULL REFERENCES models, wins INTEGER NOT NULL, losses INTEGER NOT NULL,
        draws INTEGER NOT NULL, UNIQUE (first, second))""",
    """CREATE TABLE games (match INTEGER NOT NULL REFERENCES matches, leg INTEGER NOT NULL,
        client TEXT NOT NULL, first_loss REAL NOT NULL, second_loss REAL NOT NULL)""",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Player(NamedTuple):
    """A row of the table `models`: a generation that has played."""

    id: str
    run: str
    generation: int
    name: str
    round_num: int


class Result(NamedTuple):
    """A row of the table `matches`: the ids of two models, and the first one's tally of games."""

    first: str
    second: str
    wins: int
    losses: int
    draws: int


class Records(NamedTuple):
    """All that ratings are computed from."""

    players: list[Player]
    results: list[Result]


def path_in(root: Path) -> Path:
    """Returns the database's file in an output folder."""
    return root / "ratings.db"


def record(root: Path, pair: Pair, games: list[Game]) -> bool:
    """Adds a match. Returns False, and changes nothing, if the match is there already."""
    players = [Player(m.id, m.run, m.number, m.name, m.round_num) for m in pair.models]
    result = Result(pair.first.id, pair.second.id, *Tally.of(games))
    with _transaction(path_in(root), writes=True) as database:
        database.executemany("INSERT OR IGNORE INTO models VALUES (?, ?, ?, ?, ?)", players)
        cursor = database.execute(
            "INSERT OR IGNORE INTO matches VALUES (NULL, ?, ?, ?, ?, ?)", result
        )
        is_new = cursor.rowcount > 0
        if is_new:
            rows = [(cursor.lastrowid, *game) for game in games]
            database.executemany("INSERT INTO games VALUES (?, ?, ?, ?, ?)", rows)
    return is_new


def read(root: Path) -> Records:
    """Returns the players and the results, in an order that does not depend on when they played."""
    path = path_in(root)
    if not path.exists():
        return Records(players=[], results=[])
    with _transaction(path, writes=False) as database:
        players = database.execute("SELECT * FROM models ORDER BY run, generation, id")
        results = database.execute(
            "SELECT first, second, wins, losses, draws FROM matches ORDER BY first, second"
        )
        return Records([Player(*row) for row in players], [Result(*row) for row in results])


@contextlib.contextmanager
def _transaction(path: Path, writes: bool) -> Iterator[sqlite3.Connection]:
    """Opens the database, creates its tables if it is new, and commits if all goes well."""
    try:
        connection = sqlite3.connect(path, timeout=_SECONDS_TO_WAIT, isolation_level=None)
        with contextlib.closing(connection) as database:
            # A writer locks at once: two that had both read could not both go on.
            will_write = writes or path.stat().st_size == 0
            database.execute("BEGIN IMMEDIATE" if will_write else "BEGIN")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise later_format(path)
            if version == 0:
                for statement in _SCHEMA:
                    database.execute(statement)
            yield database
            database.execute("COMMIT")
    except sqlite3.Error as error:
        raise caused_by(
            error,
            f"Cannot use {path}: {error}. Nothing was changed. Check the disk, or restore the "
            "file.",
        ) from error
