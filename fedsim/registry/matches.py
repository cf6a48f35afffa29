"""A match: two models' losses on each held-out client, over two legs."""

import dataclasses
import json
import math
from pathlib import Path
from typing import NamedTuple

from fedsim.base import files
from fedsim.base.errors import InputError, later_format
from fedsim.training.outputs.generations import Generation

FORMAT_VERSION = 1
LEGS = (1, 2)
_ROUNDING = 1e-6  # Losses that differ by a smaller share are equal.


class IncomparableError(InputError):
    pass


class Game(NamedTuple):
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
        return self._replace(first_loss=self.second_loss, second_loss=self.first_loss)


@dataclasses.dataclass(frozen=True)
class Pair:
    """Leg 1 is on the first model's holdout, and leg 2 on the second's."""

    first: Generation
    second: Generation

    @classmethod
    def of(cls, a: Generation, b: Generation) -> "Pair":
        """A against B is the same match as B against A."""
        ours, theirs = a.facts["problem"], b.facts["problem"]
        for aspect in (name for name in ours | theirs if ours.get(name) != theirs.get(name)):
            raise IncomparableError(
                f"{a} and {b} cannot be compared: they differ in the {aspect}. Choose two models "
                "of one problem."
            )
        return cls(*sorted((a, b), key=lambda generation: generation.id))

    @property
    def unit(self) -> str:
        units = {"text": "bits per character", "regression": "squared error"}
        return units.get(self.first.task.kind, "cross-entropy")

    def file(self, root: Path, leg: int) -> Path:
        return root / "matches" / f"{self.first.id}-{self.second.id}.{leg}.json"


def write_leg(path: Path, games: list[Game]) -> None:
    with files.writing(path):
        path.parent.mkdir(exist_ok=True)
    with files.atomic(path, durable=True) as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION, "games": games}).encode())


def read_leg(path: Path) -> list[Game]:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] <= FORMAT_VERSION:
            return [Game(*game) for game in stored["games"]]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"Cannot read the leg {path} ({error}). Remove it, and play again."
        ) from error
    raise later_format(path)
