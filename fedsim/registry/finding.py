"""From what a user calls a model to its generation."""

import os
from collections.abc import Sequence
from pathlib import Path

from fedsim.base.errors import InputError, did_you_mean
from fedsim.training.outputs import generations
from fedsim.training.outputs.generations import Generation


class Registry:
    """The models under one output folder, as they were when this was made."""

    def __init__(self, root: str | os.PathLike[str]):
        self.root = Path(root).expanduser()
        try:
            listings = map(generations.listing, sorted(self.root.glob("models/*")))
            self.runs = {found[0].run: found for found in listings if found}
        except OSError as error:
            raise InputError(f"Cannot read {self.root}: {error.strerror}.") from error
        if not self.runs:
            raise InputError(
                f"{self.root} holds no models. Check --root_output_dir. A run publishes one every "
                "--rounds_per_model rounds, and after its last round."
            )

    @property
    def all(self) -> list[Generation]:
        return [generation for found in self.runs.values() for generation in found]

    def find(self, reference: str) -> Generation:
        reference = reference.strip()
        run, has_number, which = reference.partition(":")
        if run in self.runs:
            return self._of_run(run, which.strip().lower() if has_number else "latest")
        if reference.lower() == "latest":
            newest = (found[-1] for found in self.runs.values())
            return max(newest, key=lambda generation: generation.path.stat().st_mtime_ns)
        named = [generation for generation in self.all if generation.name == reference.lower()]
        if len(named) > 1:
            raise InputError(
                f"{reference} names {' and '.join(map(str, named))}. Use one of those."
            )
        if not named:
            known = [*self.runs, *(() if has_number else (other.name for other in self.all))]
            raise InputError(
                f'{self.root} has no {"run" if has_number else "run or model"} "{run}".'
                f"{did_you_mean(run, known)} See: fedsim models list"
            )
        return named[0]

    def select(self, references: Sequence[str]) -> list[Generation]:
        """Here a run's name stands for all its generations, and no name for every model."""
        found = (self.runs.get(reference) or [self.find(reference)] for reference in references)
        return list(dict.fromkeys(one for some in found for one in some)) or self.all

    def _of_run(self, run: str, which: str) -> Generation:
        found = self.runs[run]
        by_number = {str(generation.number): generation for generation in found}
        if chosen := (by_number | {"latest": found[-1]}).get(which.lstrip("0")):
            return chosen
        raise InputError(
            f'The run "{run}" has no generation "{which}". Its first is {found[0]}, and '
            f"{run}:latest is {found[-1]}."
        )
