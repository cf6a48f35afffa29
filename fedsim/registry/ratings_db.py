"""`ratings.db`: every match and its games, each once, however many processes write."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fedsim.base.errors import caused_by, later_format
from fedsim.registry.matches import Game, Pair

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
    id: str
    run: str
    generation: int
    name: str
    round_num: int


class Result(NamedTuple):
    """As the first model sees it."""

    first: str
    second: str
    wins: int
    losses: int
    draws: int


def tally(games: list[Game]) -> tuple[int, ...]:
    """The first model's wins, losses and draws."""
    return tuple(map([game.outcome for game in games].count, (1, -1, 0)))


def record(root: Path, pair: Pair, games: list[Game]) -> bool:
    """Returns False, and changes nothing, if the match is there already."""
    models = [(m.id, m.run, m.number, m.name, m.round_num) for m in (pair.first, pair.second)]
    with _transaction(root, writes=True) as database:
        database.executemany("INSERT OR IGNORE INTO models VALUES (?, ?, ?, ?, ?)", models)
        added = database.execute(
            "INSERT OR IGNORE INTO matches VALUES (NULL, ?, ?, ?, ?, ?)",
            (pair.first.id, pair.second.id, *tally(games)),
        )
        if added.rowcount:
            rows = ((added.lastrowid, *game) for game in games)
            database.executemany("INSERT INTO games VALUES (?, ?, ?, ?, ?)", rows)
        return bool(added.rowcount)


def read(root: Path) -> tuple[list[Player], list[Result]]:
    if not (root / "ratings.db").exists():
        return [], []
    with _transaction(root, writes=False) as database:
        players = database.execute("SELECT * FROM models ORDER BY run, generation, id")
        results = database.execute(f"SELECT {', '.join(Result._fields)} FROM matches ORDER BY 1, 2")
        return list(map(Player._make, players)), list(map(Result._make, results))


@contextlib.contextmanager
def _transaction(root: Path, writes: bool) -> Iterator[sqlite3.Connection]:
    path = root / "ratings.db"
    try:
        connection = sqlite3.connect(path, _SECONDS_TO_WAIT, isolation_level=None)
        with contextlib.closing(connection) as database:
            # A writer locks at once: two that had both read could not both go on.
            database.execute("BEGIN IMMEDIATE" if writes or not path.stat().st_size else "BEGIN")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise later_format(path)
            for statement in () if version else _SCHEMA:
                database.execute(statement)
            yield database
            database.execute("COMMIT")
    except sqlite3.Error as error:
        raise caused_by(
            error,
            f"Cannot use {path}: {error}. Nothing was changed. Check the disk, or restore the "
            "file.",
        ) from error
