"""Chooses the pairs that the ratings would learn most from."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fedsim.base.errors import InputError
from fedsim.registry import ratings_db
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
    is_open = _comparable_pairs(models)
    if not is_open.any():
        Pair.of(models[0], models[1])  # Raises the error that says how they differ.
    index_of = {model.id: index for index, model in enumerate(models)}
    while True:
        records = ratings_db.read(root)
        for result in records.results:
            if result.first in index_of and result.second in index_of:
                low, high = sorted([index_of[result.first], index_of[result.second]])
                is_open[low, high] = False
        if not is_open.any():
            return
        # Rounded, so that the first of equal pairs is chosen on any machine.
        information = _information(models, records).round(6)
        best = int(np.where(is_open, information, -1).argmax())
        low, high = divmod(best, len(models))
        is_open[low, high] = False
        yield Pair.of(models[low], models[high])


def _comparable_pairs(models: list[Generation]) -> np.ndarray:
    """Returns a matrix that is true, above its diagonal, for two models of one problem."""
    descriptions = [str(model.facts["problem"]) for model in models]
    _, problems = np.unique(descriptions, return_inverse=True)
    return np.triu(problems[:, None] == problems, k=1)


def _information(models: list[Generation], records: ratings_db.Records) -> np.ndarray:
    """Returns how much a game would tell for each pair. Matches with other models count too."""
    ids = [model.id for model in models]
    entrants = set(ids)
    ids += [player.id for player in records.players if player.id not in entrants]
    return Ratings(ids, records.results).information()[: len(models), : len(models)]
