"""A match between two models, and the file that holds one of its legs.

A match has two legs, one on each model's held-out examples. A leg has a game for each client, which
the model with the lower loss on that client wins.
"""

import dataclasses
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fedsim.base import files
from fedsim.base.errors import InputError, later_format
from fedsim.training.outputs.generations import Generation

FORMAT_VERSION = 1
LEGS = (1, 2)
_ROUNDING = 1e-6  # Losses that differ by a smaller share are equal.


class IncomparableError(InputError):
    """Two models have no examples on which their losses would mean the same."""


class Game(NamedTuple):
    """Two models' mean losses on one client."""

    leg: int
    client: str
    first_loss: float
    second_loss: float

    @property
    def outcome(self) -> int:
        """1 if the first model wins, -1 if the second does, and 0 for a draw."""
        if math.isclose(self.first_loss, self.second_loss, rel_tol=_ROUNDING):
            return 0
        return 1 if self.first_loss < self.second_loss else -1

    def swapped(self) -> "Game":
        """Returns the same game with the second model first."""
        return self._replace(first_loss=self.second_loss, second_loss=self.first_loss)


class Tally(NamedTuple):
    """The outcomes of some games, for the first model."""

    wins: int
    losses: int
    draws: int

    @classmethod
    def of(cls, games: Sequence[Game]) -> "Tally":
        """Counts the games' outcomes."""
        outcomes = [game.outcome for game in games]
        return cls(wins=outcomes.count(1), losses=outcomes.count(-1), draws=outcomes.count(0))

    def __str__(self) -> str:
        return f"{self.wins:,} wins, {self.losses:,} losses, {self.draws:,} draws"


@dataclasses.dataclass(frozen=True)
class Pair:
    """The two models of a match. Leg 1 is on the first's holdout, and leg 2 on the second's."""

    first: Generation
    second: Generation

    @classmethod
    def of(cls, a: Generation, b: Generation) -> "Pair":
        """Orders two comparable models, so that A against B is the same match as B against A."""
        a.require_global_model("A match")
        b.require_global_model("A match")
        problem_of_a = a.facts["problem"]
        problem_of_b = b.facts["problem"]
        for aspect in problem_of_a | problem_of_b:
            if problem_of_a.get(aspect) != problem_of_b.get(aspect):
                raise IncomparableError(
                    f"{a} and {b} cannot be compared: they differ in the {aspect}. Choose two "
                    "models of one problem."
                )
        return cls(*sorted((a, b), key=lambda generation: generation.id))

    @property
    def models(self) -> tuple[Generation, Generation]:
        """The first model and the second."""
        return self.first, self.second

    @property
    def unit(self) -> str:
        """What the losses of its games measure."""
        units = {
            "text": "bits per character",
            "regression": "squared error",
            "multi_output": "summed loss",
        }
        return units.get(self.first.task.kind, "cross-entropy")

    def leg_path(self, root: Path, leg: int) -> Path:
        """Returns the file to which a Job writes the games of a leg."""
        return root / "matches" / f"{self.first.id}-{self.second.id}.{leg}.json"


def write_leg(path: Path, games: list[Game]) -> None:
    """Writes a leg's file, so that it appears whole or not at all."""
    with files.writing(path):
        path.parent.mkdir(exist_ok=True)
    with files.atomic(path, durable=True) as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION, "games": games}).encode())


def read_leg(path: Path) -> list[Game]:
    """Reads what `write_leg` wrote. Raises `InputError` if it is damaged or of a later format."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] <= FORMAT_VERSION:
            return [Game(*game) for game in stored["games"]]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"Cannot read the leg {path} ({error}). Remove it, and play again."
        ) from error
    raise later_format(path)
