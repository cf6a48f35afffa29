"""Chooses the pairs that the ratings would learn most from."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fedsim.base.errors import InputError
from fedsim.registry import ledger
from fedsim.registry.matches import Pair
from fedsim.registry.ratings import Ratings
from fedsim.training.outputs.generations import Generation

MAX_MODELS = 2000


def pairs(root: Path, models: list[Generation]) -> Iterator[Pair]:
    """Yields each comparable pair that has not met, choosing by what `ratings.db` then holds."""
    if not 2 <= len(models) <= MAX_MODELS:
        raise InputError(
            f"A tournament takes 2 to {MAX_MODELS:,} models, not {len(models):,}. Name runs or "
            "models, or train with another --rounds_per_model."
        )
    problems = np.unique([str(model.facts["problem"]) for model in models], return_inverse=True)[1]
    open_pairs = np.triu(problems[:, None] == problems, 1)
    if not open_pairs.any():
        Pair.of(*models[:2])  # Says why.
    place = {model.id: i for i, model in enumerate(models)}
    while True:
        players, results = ledger.read(root)
        for result in (r for r in results if r.first in place and r.second in place):
            open_pairs[tuple(sorted((place[result.first], place[result.second])))] = False
        if not open_pairs.any():
            return
        ids = [model.id for model in models] + [p.id for p in players if p.id not in place]
        worth = Ratings(ids, results).information()[: len(models), : len(models)]
        # Rounded, so that the first of equal pairs is chosen on any machine.
        a, b = divmod(int(np.where(open_pairs, worth.round(6), -1).argmax()), len(models))
        open_pairs[a, b] = False
        yield Pair.of(models[a], models[b])
