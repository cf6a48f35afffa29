"""From what a user calls a model to its generation."""

import os
from collections.abc import Sequence
from pathlib import Path

from fedsim.base.errors import InputError, did_you_mean
from fedsim.training.layout import Layout
from fedsim.training.outputs import generations
from fedsim.training.outputs.generations import Generation

WHY_NO_MODEL = (
    "A run publishes one every --rounds_per_model rounds, and after its last round. It publishes "
    "none in 0 rounds."
)


class Registry:
    """The models under one output folder, as they were when this was made.

    Attributes:
      root: The output folder.
      runs: The generations of each run that has any, oldest first, by the run's name.
    """

    def __init__(self, root: str | os.PathLike[str]):
        self.root = Path(root).expanduser()
        self.runs: dict[str, list[Generation]] = {}
        try:
            for folder in sorted(self.root.glob("models/*")):
                if published := generations.listing(folder):
                    self.runs[folder.name] = published
        except OSError as error:
            raise InputError(f"Cannot read {self.root}: {error.strerror}.") from error
        if not self.runs and not any(self.root.glob("models/*/best-*.zip")):
            raise InputError(
                f"{self.root} holds no models. Check --root_output_dir. {WHY_NO_MODEL}"
            )

    @property
    def all(self) -> list[Generation]:
        """Every generation of every run."""
        return [generation for published in self.runs.values() for generation in published]

    def find(self, reference: str) -> Generation:
        """Finds one model from RUN:NUMBER, RUN:latest, RUN:best, RUN, its own name, or "latest"."""
        reference = reference.strip()
        run, colon, number = reference.partition(":")
        if number.strip().lower() == generations.BEST:
            return self._find_best(run)
        if run in self.runs:
            return self._find_in_run(run, number.strip().lower() if colon else "latest")
        if reference.lower() == "latest" and self.runs:
            latest_of_runs = [published[-1] for published in self.runs.values()]
            return max(latest_of_runs, key=lambda generation: generation.path.stat().st_mtime_ns)
        if colon:
            raise self._unknown("run", run, list(self.runs))
        return self._find_by_name(reference)

    def select(self, references: Sequence[str]) -> list[Generation]:
        """Finds several models. A run's name stands for all of its own, and no name for all."""
        if not references:
            return self.all
        selected: list[Generation] = []
        for reference in references:
            selected += self.runs.get(reference) or [self.find(reference)]
        return list(dict.fromkeys(selected))

    def with_best(self, references: Sequence[str]) -> list[Generation]:
        """As `select`, but a whole run also stands for its generation `E:best`."""
        folders = sorted(self.root.glob("models/*"))
        bests = {folder.name: generations.best(folder) for folder in folders}
        selected: list[Generation] = []
        for reference in references or bests:
            whole = [*self.runs.get(reference, []), *filter(None, [bests.get(reference)])]
            selected += whole if whole or not references else [self.find(reference)]
        return list(dict.fromkeys(selected))

    def _find_best(self, run: str) -> Generation:
        if best := generations.best(Layout.of(self.root, run).models):
            return best
        if run not in self.runs:
            raise self._unknown("run", run, list(self.runs))
        raise InputError(
            f'The run "{run}" has no best generation. A run that is not private chooses one if it '
            f"has validation data. Train with --validation_fraction=0.1, or use {run}:latest."
        )

    def _find_in_run(self, run: str, number: str) -> Generation:
        published = self.runs[run]
        by_number = {str(generation.number): generation for generation in published}
        by_number["latest"] = published[-1]
        generation = by_number.get(number.lstrip("0"))
        if generation is None:
            raise InputError(
                f'The run "{run}" has no generation "{number}". Its first is {published[0]}, and '
                f"{run}:latest is {published[-1]}."
            )
        return generation

    def _find_by_name(self, name: str) -> Generation:
        named = [generation for generation in self.all if generation.name == name.lower()]
        if len(named) > 1:
            raise InputError(f"{name} names {' and '.join(map(str, named))}. Use one of those.")
        if not named:
            model_names = [generation.name for generation in self.all]
            raise self._unknown("run or model", name, [*self.runs, *model_names])
        return named[0]

    def _unknown(self, kind: str, name: str, known: list[str]) -> InputError:
        if any(path.name == f"{name}.hparams.csv" for path in self.root.glob("*.hparams.csv")):
            return InputError(f'The run "{name}" has published no model. {WHY_NO_MODEL}')
        return InputError(
            f'{self.root} has no {kind} "{name}".{did_you_mean(name, known)} '
            "See: fedsim models list"
        )
