"""Plays the legs of matches in this process."""

import contextlib
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import cachetools
import numpy as np

from fedsim.data.corpus import Corpus
from fedsim.registry import holdouts
from fedsim.registry.holdouts import Holdout
from fedsim.registry.loading import corpus_of
from fedsim.registry.matches import LEGS, Game, Pair
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import open_runtime
from fedsim.training.outputs.generations import Generation

if TYPE_CHECKING:
    from fedsim.registry.scoring import Scorer

_CACHE_SIZE = 4


def _corpus_digests(*models: Generation) -> tuple[str, ...]:
    return tuple(model.facts["corpus_digest"] for model in models)


def _holdouts_key(*models: Generation) -> tuple[object, ...]:
    return *_corpus_digests(*models), *(model.is_best for model in models)


class MatchRunner(contextlib.ExitStack):
    """Plays matches within a `with` block.

    It starts TensorFlow only for the first game, after all that can be refused without it.
    """

    def __init__(self) -> None:
        super().__init__()
        # The models of a tournament mostly share their data, so a few results are kept.
        keep_corpora = cachetools.cached(cachetools.LRUCache(_CACHE_SIZE), key=_corpus_digests)
        keep_holdouts = cachetools.cached(cachetools.LRUCache(_CACHE_SIZE), key=_holdouts_key)
        self._corpus_of = keep_corpora(corpus_of)
        self._holdouts_of = keep_holdouts(self._find_holdouts)

    def play(self, pair: Pair, legs: Sequence[int] = LEGS) -> list[Game]:
        """Returns a game for each held-out client of these legs."""
        first_corpus = self._corpus_of(pair.first)
        second_corpus = self._corpus_of(pair.second)
        holdout_by_leg = dict(zip(LEGS, self._holdouts_of(*pair.models), strict=True))
        games = []
        for leg in legs:
            holdout = holdout_by_leg[leg]
            if not holdout.ids:
                continue
            first_losses = self._losses(pair.first, first_corpus, holdout)
            second_losses = self._losses(pair.second, second_corpus, holdout)
            for client, first, second in zip(holdout.ids, first_losses, second_losses, strict=True):
                games.append(Game(leg, client, first, second))
        return games

    def _find_holdouts(self, first: Generation, second: Generation) -> tuple[Holdout, Holdout]:
        first_origin = self._corpus_of(first).origin
        second_origin = self._corpus_of(second).origin
        assert first_origin and second_origin
        return holdouts.of_legs(first_origin, second_origin, (first.is_best, second.is_best))

    def _losses(self, model: Generation, corpus: Corpus, holdout: Holdout) -> list[float]:
        """Returns each client's mean loss, in a unit that does not depend on the model.

        The model reads the examples by the vocabulary or scale of its own corpus.
        """
        assert corpus.origin
        split = corpus.origin.encode(holdout.origin.stored, holdout.ids, holdout.groups)
        scores = self._scorer(model, split, np.arange(len(split.sizes)))
        if corpus.task.kind == "text":
            losses = scores.by_client("bits_per_character")
        else:
            losses = scores.by_client("loss") * corpus.task.target_scale**2
        return np.where(np.isnan(losses), np.inf, losses).tolist()  # A loss of NaN loses.

    @functools.cached_property
    def _scorer(self) -> "Scorer":
        self.enter_context(open_runtime(MachineConfig()))
        from fedsim.registry.scoring import Scorer

        return Scorer()
