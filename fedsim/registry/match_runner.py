"""Plays the legs of matches in this process."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import cachetools
import numpy as np

from fedsim.data.corpus import Corpus
from fedsim.registry import holdouts
from fedsim.registry.loading import corpus_of
from fedsim.registry.matches import LEGS, Game, Pair
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import open_runtime
from fedsim.training.outputs.generations import Generation


def _by_corpus(function: Callable[..., Any]) -> Callable[..., Any]:
    """Remembers a few results, since a tournament's models mostly share their data."""

    def digests(*models: Generation) -> tuple[str, ...]:
        return tuple(model.facts["corpus_digest"] for model in models)

    return cachetools.cached(cachetools.LRUCache(4), digests)(function)


class MatchRunner(contextlib.ExitStack):
    """Starts TensorFlow for the first game, after all that can be refused without it."""

    def __init__(self) -> None:
        super().__init__()
        self._corpus = _by_corpus(corpus_of)
        self._holdouts = _by_corpus(
            lambda *models: holdouts.of_legs(*(self._corpus(model).origin for model in models))
        )

    def play(self, pair: Pair, legs: Sequence[int] = LEGS) -> list[Game]:
        sides = [(model, self._corpus(model)) for model in (pair.first, pair.second)]
        held_out, games = self._holdouts(pair.first, pair.second), []
        for leg in legs:
            if ids := held_out[leg - 1].ids:
                first, second = (self._losses(*side, held_out[leg - 1]) for side in sides)
                games += [Game(leg, *game) for game in zip(ids, first, second, strict=True)]
        return games

    def _losses(self, model: Generation, corpus: Corpus, holdout: holdouts.Holdout) -> list[float]:
        """Each model reads the examples by its own vocabulary or scale, so units are the data's."""
        assert corpus.origin
        split = corpus.origin.encode(holdout.origin.stored, holdout.ids, holdout.groups)
        scores = self._scorer(model, split, np.arange(len(split.sizes)))
        if corpus.task.kind == "text":
            losses = scores.by_client("bits_per_character")
        else:
            losses = scores.by_client("loss") * corpus.task.target_scale**2
        return np.where(np.isnan(losses), np.inf, losses).tolist()  # Such a game is lost.

    @functools.cached_property
    def _scorer(self) -> Any:
        self.enter_context(open_runtime(MachineConfig()))
        from fedsim.registry.scoring import Scorer

        return Scorer()
